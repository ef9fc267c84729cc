# Adds the CUDA kernels to _native.

# OFF leaves the choice to the code below. Uncached, it would give way to nvcc's own default.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "The GPUs to compile for, or OFF for the usual ones")
endif()
enable_language(CUDA)

if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  set(complaint "the CUDA kernels need nvcc 12.0 or later, found ${CMAKE_CUDA_COMPILER_VERSION}")
  if(NOT WFSL_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "wfsl_ext: ${complaint}")
  endif()
  message(WARNING "wfsl_ext: ${complaint}; building without them")
  return()
endif()

if(CMAKE_CUDA_ARCHITECTURES)
  string(REPLACE ";" " " architecture_names "${CMAKE_CUDA_ARCHITECTURES}")
else()
  # Turing has its own PTX, with no asynchronous copies. Ampere's serves it, Ada, Hopper and
  # Blackwell, and is kept for what comes later. CMake's notation would make it once for each.
  set(later_gpus 80 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND later_gpus 100 120)
  endif()
  list(JOIN later_gpus ",sm_" later_code)
  list(JOIN later_gpus "-real " later_names)
  set(architecture_names "75-real ${later_names}-real 80-virtual")
  target_compile_options(_native PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--generate-code=arch=compute_75,code=sm_75>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--generate-code=arch=compute_80,code=[compute_80,sm_${later_code}]>")
endif()

# The static runtime lets the module load with no driver, and beside any torch.
target_sources(_native PRIVATE csrc/cuda/launch.cu)
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
  CUDA_RUNTIME_LIBRARY Static
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden)
target_compile_definitions(_native PRIVATE
  WFSL_CUDA_VERSION="${CMAKE_CUDA_COMPILER_VERSION}"
  WFSL_CUDA_ARCHITECTURES="${architecture_names}")
target_compile_options(_native PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${WFSL_WERROR}>>:--Werror=all-warnings;-Xptxas=--warn-on-spills>")
