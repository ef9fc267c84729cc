# Writes headers that include the kernels of every op in csrc/core/ops.h.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS csrc/core/ops.h)
file(READ csrc/core/ops.h list_of_ops)
string(REGEX MATCHALL "  OP\\([a-z0-9_]+" ops "${list_of_ops}")
list(TRANSFORM ops REPLACE "  OP\\(" "")

function(include_every_op header folder extension)
  list(TRANSFORM ops REPLACE ".+" "#include \"${folder}/\\0.${extension}\"\n" OUTPUT_VARIABLE lines)
  string(CONCAT lines ${lines})
  file(CONFIGURE OUTPUT generated/${header} CONTENT "${lines}")
endfunction()

include_every_op(cpu_ops.h cpu/simd h)
include_every_op(cuda_ops.cuh cuda cuh)
