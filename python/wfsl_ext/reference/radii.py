"""Wasserstein distances from each class's mean to its points."""

import math
from collections.abc import Sequence

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext.reference.classes import class_means, in_class_order, stack_classes
from wfsl_ext.reference.precision import norm


def radii(
    support: Tensor,
    order: Tensor | None = None,
    starts: Tensor | None = None,
    sizes: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    """Returns the centers, `w1`, `w2` and `winf`."""
    stacks = stack_classes(support, order, starts, sizes)
    lengths = [norm(stack.offsets) for stack in stacks]
    w1 = [stack.offsets.abs().sum(-1).mean(-1) for stack in stacks]
    w2 = [norm(length) / math.sqrt(length.shape[-1]) for length in lengths]
    winf = [length.amax(-1) for length in lengths]
    fields = [class_means(stacks), *(in_class_order(stacks, w, -1) for w in (w1, w2, winf))]
    return tuple(field.to(result_dtype(support)) for field in fields)
