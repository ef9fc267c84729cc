"""Class means."""

from collections.abc import Sequence

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype
from wfsl_ext.reference.classes import class_means, stack_classes


def prototypes(
    support: Tensor,
    order: Tensor | None = None,
    starts: Tensor | None = None,
    sizes: Sequence[int] = (),
) -> Tensor:
    return class_means(stack_classes(support, order, starts, sizes)).to(result_dtype(support))
