# Adds the CUDA kernels to _native.

# Turing, Ampere (which Ada runs too) and Hopper, and PTX for what comes later.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(wfsl_architectures 75-real 80-real 90)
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

if(wfsl_architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${wfsl_architectures})
endif()
string(REPLACE ";" " " architecture_names "${CMAKE_CUDA_ARCHITECTURES}")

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
