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

set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(NOT architectures)
  include(cmake/gpus.cmake)
  choose_gpus(${CMAKE_CUDA_COMPILER} gpu_options architectures)
  target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${gpu_options}>")
endif()
list(JOIN architectures " " architecture_names)
message(STATUS "wfsl_ext: building CUDA kernels for ${architecture_names}")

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
