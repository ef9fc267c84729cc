"""An array whose size is known before it is read."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from wfsl_ext.data.damage import damaged
from wfsl_ext.data.limits import Limits
from wfsl_ext.errors import InputError


@contextlib.contextmanager
def library_errors() -> Iterator[None]:
    """Goes around another library's parser: none of them says what a damaged file may raise."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(damaged(error)) from None


class Stored(NamedTuple):
    shape: tuple[int, ...]
    itemsize: int
    fetch: Callable[[], NDArray[Any]]

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Stored":
        return cls(array.shape, array.itemsize, lambda: array)

    def read(self, what: str, limits: Limits) -> NDArray[Any]:
        limits.check_unpacked(math.prod(self.shape) * max(self.itemsize, 1), what)
        with library_errors():
            return self.fetch()


# Each key's array is looked at only when it is asked for, so an unused one cannot be at fault.
Keyed = dict[str, Callable[[], Stored]]
