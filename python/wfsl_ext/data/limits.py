"""How much a file may ask for before it is refused."""

import math
import os
import re
import sys
from dataclasses import dataclass, fields

from wfsl_ext._core.spelling import limit
from wfsl_ext._core.storage import PathLike, file_errors
from wfsl_ext.errors import InputError

LONGEST_CELL, LONGEST_LABEL = 10_000_000, 1_000  # In characters.

_GB = 1e9
_SMALL_BYTES = 2.5e8  # So little may come from a file of any size.
_NO_MEMORY = re.compile("allocate memory|out of memory|bad_alloc|map segment|start new thread")


@dataclass(frozen=True)
class Limits:
    """The most that a file may hold. A file over a limit raises `InputError`.

    Sizes are checked before the memory is taken, or while reading if a file does not declare them.
    The unpacked size limits each array or other part of a file, not their sum.

    Attributes:
        file_gb: the size of a file, in units of 10^9 bytes.
        unpacked_gb: the size of what it holds, once unpacked or decoded. Left at its default, it is
            at most half of the memory that the process may use, for what is read into memory.
        classes: the number of distinct labels.
        width: the length of an embedding.
        ratio: how many times its own size a file may unpack to, once that is over 0.25 GB.

    Example:
        >>> import wfsl_ext
        >>> limits = wfsl_ext.Limits(unpacked_gb=2, width=512)
        >>> try:
        ...     limits.check_width(768)
        ... except wfsl_ext.InputError as error:
        ...     print(error)
        the embeddings have width 768, over the limit of 512; raise it with Limits(width=...)
    """

    __module__ = "wfsl_ext"

    file_gb: float = 64
    unpacked_gb: float = 64
    classes: int = 100_000
    width: int = 1_000_000
    ratio: float = 1_000

    def __post_init__(self) -> None:
        for field in fields(Limits):
            value = getattr(self, field.name)
            if not (isinstance(value, (int, float)) and value > 0):
                raise InputError(f"{limit(field.name)} must be above 0, got {value!r}")

    def check_file(self, path: PathLike) -> None:
        """Raises `InputError` if the file is larger than `file_gb`, or cannot be found."""
        with file_errors(path):
            self.check_size(os.stat(path).st_size, f"{path}: the file")

    def check_size(self, nbytes: int, what: str) -> None:
        """Raises `InputError` if `nbytes` bytes, which `what` names, are more than `file_gb`."""
        if nbytes > self.file_gb * _GB:
            raise self._refusal(f"{what} takes {nbytes / _GB:.4g} GB", "file_gb")

    def check_unpacked(self, nbytes: int, what: str) -> None:
        """Raises `InputError` if `nbytes` bytes are more than `unpacked_gb`.

        Call it before the memory or the disk is taken. `what` names the data in the message.
        """
        if nbytes > self.unpacked_gb * _GB:
            size = min(nbytes, 10**300) / _GB  # A forged shape can overflow a float.
            raise self._refusal(f"{what} would take {size:.4g} GB unpacked", "unpacked_gb")

    def check_classes(self, count: int) -> None:
        """Raises `InputError` if `count` is more than `classes`."""
        if count > self.classes:
            raise self._refusal(f"there are {count:,} classes", "classes")

    def check_width(self, width: int) -> None:
        """Raises `InputError` if embeddings of this width are over the limit."""
        if width > self.width:
            raise self._refusal(f"the embeddings have width {width:,}", "width")

    def _refusal(self, finding: str, field: str) -> InputError:
        unit = " GB" if field.endswith("_gb") else ""
        return InputError(
            f"{finding}, over the limit of {getattr(self, field):,.12g}{unit}; raise it with "
            f"{limit(field)}"
        )


@dataclass(frozen=True)
class FileLimits(Limits):
    """The limits on what one file of `size` bytes may take in memory."""

    size: float = math.inf

    @classmethod
    def of(cls, limits: Limits, size: float = math.inf) -> "FileLimits":
        values = {field.name: getattr(limits, field.name) for field in fields(Limits)}
        if limits.unpacked_gb == Limits.unpacked_gb:
            values["unpacked_gb"] = min(limits.unpacked_gb, round(memory_bytes() / 2 / _GB, 2))
        return cls(**values, size=min(size, getattr(limits, "size", size)))

    def check_unpacked(self, nbytes: int, what: str) -> None:
        super().check_unpacked(nbytes, what)
        if nbytes > unpacked_bytes(self):
            times = f"{nbytes // max(self.size, 1) + 1:,.0f} times its size on disk"
            raise self._refusal(f"{what} would take {nbytes / _GB:.4g} GB, {times}", "ratio")


def unpacked_bytes(limits: Limits) -> float:
    by_ratio = limits.ratio * getattr(limits, "size", math.inf)
    return min(limits.unpacked_gb * _GB, max(by_ratio, _SMALL_BYTES))


def memory_bytes() -> float:
    """The least of the machine's memory, a container's limit, and `ulimit -v`."""
    import proclimits

    budget = proclimits.get_memory_budget()
    sizes = [proclimits.get_machine_memory_bytes(), budget.limit if budget else None]
    if sys.platform != "win32":
        import resource

        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min((size for size in sizes if size and size > 0), default=math.inf)


def is_out_of_memory(error: BaseException) -> bool:
    """torch, the loader of libraries and threads report it as errors of other kinds."""
    if isinstance(error, (RuntimeError, ImportError, OSError)) and _NO_MEMORY.search(str(error)):
        return True
    return isinstance(error, MemoryError)


DEFAULT_LIMITS = Limits()
