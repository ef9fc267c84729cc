"""An array whose size is known before it is read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from wfsl_ext.data.damage import library_errors
from wfsl_ext.data.limits import Limits


class Stored(NamedTuple):
    shape: tuple[int, ...]
    itemsize: int
    fetch: Callable[[], NDArray[Any]]

    def read(self, what: str, limits: Limits) -> NDArray[Any]:
        limits.check_unpacked(math.prod(self.shape) * max(self.itemsize, 1), what)
        with library_errors():
            return self.fetch()

    def turned(self) -> "Stored":
        return Stored(self.shape[::-1], self.itemsize, lambda: self.fetch().T)


# Each key's array is looked at only when it is asked for, so an unused one cannot be at fault.
Keyed = dict[str, Callable[[], Stored]]
UNNAMED = "\0"  # The key of a file that is one array.
