cmake_minimum_required(VERSION 3.24)
project(wfsl_ext LANGUAGES CXX)

set(WFSL_CUDA AUTO CACHE STRING "Compile the CUDA kernels: AUTO (if nvcc works), ON or OFF")
option(WFSL_WERROR "Treat compiler warnings, and spilled registers, as errors" OFF)
option(WFSL_EMULATOR "For tests: add the CUDA kernels on a host emulator, under ASan and UBSan" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "wfsl_ext uses the vector extensions of GCC and Clang; set CXX to either")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

include(cmake/ops.cmake)

# No fast-math: the bounds rely on NaN, on compensated sums and on the order of operations.
add_library(wfsl_options INTERFACE)
target_include_directories(wfsl_options INTERFACE csrc ${PROJECT_BINARY_DIR})
target_compile_options(wfsl_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-fno-math-errno;-ffp-contract=fast>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${WFSL_WERROR}>>:-Werror>")

pybind11_add_module(_native NO_EXTRAS
  csrc/bindings/module.cpp csrc/bindings/call.cpp csrc/bindings/dispatch.cpp
  csrc/cpu/buffer.cpp csrc/cpu/isa.cpp)
target_link_libraries(_native PRIVATE wfsl_options)
target_compile_definitions(_native PRIVATE
  WFSL_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
# As one file, the bindings compile pybind11 once.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(csrc/bindings/module.cpp csrc/bindings/call.cpp
  csrc/bindings/dispatch.cpp PROPERTIES UNITY_GROUP bindings)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
endif()

function(add_instruction_set name vector_bytes)
  add_library(simd_${name} OBJECT csrc/cpu/simd/kernels.cpp)
  target_link_libraries(simd_${name} PRIVATE wfsl_options)
  target_compile_definitions(simd_${name} PRIVATE
    WFSL_KERNEL_SET=${name}_kernels WFSL_VECTOR_BYTES=${vector_bytes})
  target_compile_options(simd_${name} PRIVATE ${ARGN})
  target_link_libraries(_native PRIVATE simd_${name})
endfunction()

add_instruction_set(baseline 16)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" WFSL_X86)
if(WFSL_X86 AND NOT WFSL_EMULATOR)  # Sanitised copies are slow to build, and share one source.
  target_compile_definitions(_native PRIVATE WFSL_X86)
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avx512 64 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl
                      -mprefer-vector-width=512)
endif()

if(WFSL_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(WFSL_CUDA AND (CMAKE_CUDA_COMPILER OR NOT WFSL_CUDA STREQUAL "AUTO"))
  include(cmake/cuda.cmake)
else()
  message(STATUS "wfsl_ext: building without CUDA kernels")
endif()

if(WFSL_EMULATOR)
  target_sources(_native PRIVATE csrc/cuda/emulator/emulator.cpp csrc/cuda/emulator/launch.cpp)
  target_compile_definitions(_native PRIVATE WFSL_EMULATOR)
  # The CPU kernels are checked too. Shared memory changes type between barriers, as CUDA allows.
  target_compile_options(wfsl_options INTERFACE -O0 -g1 -fno-strict-aliasing
                         -fsanitize=address,undefined -fno-sanitize-recover=all)
  # Sanitised code is slow to optimise, so only the code that the tests spend their time in is.
  set_source_files_properties(csrc/cuda/emulator/emulator.cpp csrc/cuda/emulator/launch.cpp
    PROPERTIES COMPILE_OPTIONS -Og)
  target_link_options(_native PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _native LIBRARY DESTINATION wfsl_ext)
