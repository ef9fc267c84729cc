"""How much a file may ask for before it is refused."""

import os
from dataclasses import dataclass, fields

from wfsl_ext._core.spelling import limit
from wfsl_ext._core.storage import PathLike, file_errors
from wfsl_ext.errors import InputError

_GB = 1e9


@dataclass(frozen=True)
class Limits:
    """The most that a file may hold. A file over a limit raises `InputError`.

    Sizes are checked before the memory is taken, or while reading if a file does not declare them.
    The unpacked size limits each array or other part of a file, not their sum.

    Attributes:
        file_gb: the size of a file, in units of 10^9 bytes.
        unpacked_gb: the size of what it holds, once unpacked or decoded.
        classes: the number of distinct labels.
        width: the length of an embedding.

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

    def __post_init__(self) -> None:
        for field in fields(self):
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


def unpacked_bytes(limits: Limits) -> float:
    return limits.unpacked_gb * _GB


DEFAULT_LIMITS = Limits()
