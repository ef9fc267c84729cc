"""Which labelled rows can serve as evidence of how a classifier will fare."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfsl_ext.guarantees.copies import first_in_class

Mask = NDArray[np.bool_]


class RowKinds(NamedTuple):
    """`[M]` each."""

    distinct: Mask  # It repeats no earlier row of its class.
    # What an estimate counts: those, and any row that also comes under another label. A copy
    # keeps its label, so such a row truly recurs.
    counted: Mask
    unsuggested: Mask
    fair: Mask  # `suggest` chose neither it nor a row that it may be a copy of.


def row_kinds(
    positions: NDArray[np.intp], first: NDArray[np.int64], suggested: Mask | None
) -> RowKinds:
    """`first` is the first row that each row repeats, in any class.

    A class with no fair row keeps its first, and so stands as a class of one.
    """
    distinct = first_in_class(positions, first) == np.arange(len(first))
    recurs = np.isin(first, first[positions != positions[first]])
    suggested = np.zeros(len(first), dtype=bool) if suggested is None else suggested
    fair = ~np.isin(first, first[suggested])
    fair[np.unique(positions, return_index=True)[1][np.bincount(positions, fair) == 0]] = True
    return RowKinds(distinct, distinct | recurs, fair | ~suggested, fair)
