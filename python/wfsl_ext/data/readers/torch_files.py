"""Files from `torch.save`.

`weights_only` keeps code out, but still lets a file ask for `bytearray(10**12)`, or for a copy of
a tensor that repeats one stored value. So its pickle is first read with stand-ins for torch.
"""

import io
import math
import pickle
import sys
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any, ClassVar

import torch

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickled_numpy import Unfinished
from wfsl_ext.data.pickles import STAND_INS, Step, Unpickler, arguments_in, counted, size_of
from wfsl_ext.data.readers import packed
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.objects import open_object
from wfsl_ext.data.readers.stored import Keyed, Stored
from wfsl_ext.errors import InputError

_NO_DATA = damaged("a tensor's data is not all there")
_VIEWS = "_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3"
_CONTAINERS = "set", "Counter", "OrderedDict", "Size", "complex", "bytearray"


@dataclass(eq=False)
class _Data(Unfinished):
    """A tensor, which has the size of a copy, or a storage, which many tensors may share."""

    nbytes: int
    itemsize: int = 0  # Of a storage.

    def __sizeof__(self) -> int:
        return 0 if self.itemsize else min(max(self.nbytes, 0), sys.maxsize // 2)

    def __setstate__(self, state: Any) -> None:
        self.value = _view(*state)  # As the first releases of torch saved a tensor.


def _view(storage: _Data, offset: int, shape: Any, strides: Any, *rest: Any) -> _Data:
    if not all(type(number) is int for number in (offset, *shape, *strides)):
        raise TypeError("a tensor has no shape")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=False))
    if all(shape) and (last + 1) * storage.itemsize > storage.nbytes:  # torch would enlarge it.
        raise ValueError("a tensor reaches past its data")
    return _Data(storage.itemsize * math.prod(shape))


@dataclass(eq=False)
class _Name:
    name: str
    survey: Unpickler

    def __call__(self, *arguments: Any) -> Any:
        if self.name == "_rebuild_from_type_v2":  # A tensor with attributes: it calls another.
            return arguments[0](*arguments[2])
        if self.name in _VIEWS:
            return _view(*arguments)
        if self.name.startswith("_rebuild"):  # It may convert to a wider type.
            self.survey.count(7 * size_of(arguments) * ("parameter" not in self.name))
            return _Data(size_of(arguments))
        if self.name.endswith(("Tensor", "Storage")):
            is_misuse = bool(arguments)
        elif self.name == "bytearray":
            is_misuse = not all(isinstance(given, (str, bytes)) for given in arguments)
        else:  # Given a tensor, it would make an object of each row.
            is_misuse = any(isinstance(given, _Data) for given in arguments_in(arguments))
        if is_misuse:
            raise InputError(
                f"the file calls {self.name[:100]!r} as torch.save never does, which could take "
                "any amount of memory"
            )
        is_bytes = self.name == "bytearray"
        return b"" if is_bytes else {} if self.name in _CONTAINERS else _Data(0)


class _Survey(Unpickler):
    """It leaves it to torch to refuse those of its own names that it does not allow."""

    dispatch: ClassVar[dict[int, Step]] = dict(Unpickler.dispatch)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.storages: dict[str, int] = {}  # The bytes that each key must have in the file.

    def find_class(self, module: str, name: str) -> Any:
        is_torch = module.partition(".")[0] == "torch" and ".modules." not in module
        is_known = is_torch or name in _CONTAINERS
        return _Name(name, self) if is_known else super().find_class(module, name)

    def persistent_load(self, saved: Any) -> _Data:
        kind, key, _, count = saved[1:5]
        if not isinstance(key, str) or type(count) is not int or count < 0:
            raise TypeError("a tensor's data has no name or no size")
        is_typed = kind.name != "UntypedStorage"
        itemsize = torch.serialization.StorageType(kind.name).dtype.itemsize if is_typed else 1
        self.storages[key] = max(self.storages.get(key, 0), count * itemsize)
        return _Data(count * itemsize, itemsize)

    def _build(self) -> None:
        if isinstance(self.stack[-2], dict) and isinstance(self.stack[-1], dict):
            self.stack.pop()  # The attributes of a module's state.
        else:
            super()._build()

    def _put(self, items: list[Any]) -> None:
        """No dict is filled."""

    dispatch[pickle.BUILD[0]] = counted(pickle.BUILD[0], _build)
    dispatch[pickle.NEWOBJ[0]] = dispatch[pickle.REDUCE[0]]


def _check_archive(archive: zipfile.ZipFile, limits: Limits) -> None:
    """torch unpacks every member, and verifies no checksum."""
    members = archive.infolist()
    if any(member.filename.endswith("/constants.pkl") for member in members):
        raise InputError("a TorchScript model, which could run code, and not embeddings")
    # torch ignores letter case, and must find the same members as are checked here.
    sizes = {member.filename.lower(): member.file_size for member in members}
    if len(sizes) < len(members):
        raise InputError(damaged("torch did not pack this archive"))
    packed.check_zip(archive, limits)
    for member in members:
        if not member.CRC:  # torch can be told to write none, and zipfile then must not look.
            del member.CRC
        with archive.open(member) as stream:
            while stream.read(packed.PIECE_BYTES):
                pass
        if (name := member.filename.lower()).endswith("/data.pkl"):
            with io.BufferedReader(archive.open(member)) as file:  # type: ignore[type-var]
                (survey := _Survey(file, member.file_size, limits)).load()
            survey.memo.clear()  # Its names refer to it, so it would outlive this call.
            folder = name.removesuffix(".pkl")
            if any(n > sizes.get(f"{folder}/{k}".lower(), 0) for k, n in survey.storages.items()):
                raise InputError(_NO_DATA)
            limits.check_unpacked(sum(survey.storages.values()), "the tensors")


def _load(file: IO[bytes] | str) -> Any:
    """The file's content on the CPU, mapped if a path is given. NumPy's arrays are `Unfinished`."""
    if not (is_path := isinstance(file, str)):
        file.seek(0)
    allowed: list[Any] = [(stand_in, name) for name, stand_in in STAND_INS.items()]
    with library_errors(), torch.serialization.safe_globals(allowed), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return torch.load(file, map_location="cpu", weights_only=True, mmap=is_path)
        except pickle.UnpicklingError:  # torch's own message advises turning the protection off.
            raise InputError(
                "torch cannot read the file without running code: it holds more than tensors, is "
                "damaged, or was saved with a pickle_protocol other than the default"
            ) from None


def open_old_torch(file: IO[bytes], size: int, choices: Choices) -> Keyed:
    """Five pickles, of which the last lists the data that follows."""
    choices.limits.check_unpacked(size, "the tensors")
    with library_errors():
        survey = _Survey(file, size, choices.limits)
        listed = [survey.load() for _ in range(5)][-1]
        # torch would give an unlisted tensor whatever was in memory.
        if set(survey.storages) - set(listed) or sum(survey.storages.values()) > size:
            raise InputError(_NO_DATA)
    survey.memo.clear()
    return open_object(_load(file), choices)


def _unmapped(mapped: Keyed, loaded: Callable[[], Keyed], key: str, size: int) -> Stored:
    """The result must outlive the file, and copying a large array would hold it twice."""
    stored = mapped[key]()
    if 4 * math.prod(stored.shape) * stored.itemsize < size:
        return stored._replace(fetch=lambda: stored.fetch().copy())
    return stored._replace(fetch=lambda: loaded()[key]().fetch())


def open_torch(file: IO[bytes], archive: zipfile.ZipFile, choices: Choices) -> Keyed:
    """Maps the tensors where it can, so that shapes and labels are known before the rest loads."""
    with library_errors():
        _check_archive(archive, choices.limits)
    loaded, members = cache(lambda: open_object(_load(file), choices)), archive.infolist()
    size = sum(member.file_size for member in members)
    pickled = sum(member.file_size for member in members if member.filename.endswith(".pkl"))
    # Mapping does not unpack, and saves nothing on what the pickle itself holds.
    if not archive.filename or any(m.compress_type for m in members) or 50 * pickled > size:
        return loaded()
    try:
        content = _load(archive.filename)
    except InputError:  # Not every file system can map. A real fault is raised again.
        return loaded()
    mapped = open_object(content, choices)
    return {key: partial(_unmapped, mapped, loaded, key, size) for key in mapped}
