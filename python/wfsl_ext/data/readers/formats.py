"""Tells a file's format by its content, and opens it. Each library loads when it is needed."""

import io
import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.damage import WEB_PAGE, NoRows, damaged, is_web_page, library_errors, naming
from wfsl_ext.data.limits import FileLimits
from wfsl_ext.data.pickles import unpickle
from wfsl_ext.data.readers import matlab_files, packed
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Wanted
from wfsl_ext.data.readers.names import NEEDED_TABLE, is_picture, shard_names
from wfsl_ext.data.readers.numpy_files import open_npy, open_npz
from wfsl_ext.data.readers.objects import open_object
from wfsl_ext.data.readers.stored import Keyed
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.tables.table import Table

# A table is read once it is known what is wanted of it, since that shows where its header is.
Content = Keyed | Callable[[Wanted], "Table"]

_HEAD_BYTES = 4096
_FORMATS = "not an npz, npy, safetensors, torch, pickle, HDF5 or MATLAB file, nor a table"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_WORKBOOK = {"xl/workbook.xml", "[Content_Types].xml"}
_OLD_TORCH = re.compile(rb"\x80.(\x95.{8})?\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", re.DOTALL)
_SAFETENSORS = re.compile(rb".{4}\0{4}\s*\{", re.DOTALL)
# Protocols 0 and 1 have no mark, so they are known by how a dict, a list or a name begins.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(+[dl]p\d+\r?\n|\(*[}\]]q[\0\1]|\(*c[\w.]+\n\w+\n[p(q]")
# An object, even below a comment; a list of lists; one flat list; or a list on each line.
_JSON = re.compile(
    rb'\s*((//.*\s+)?(\[\s*)?\{\s*"|\[\s*\[|\[\s*["\d-][^\[\]]*\]\s*\Z'
    rb'|\[(("[^"\n]*"|[-\d.eE+]+), ?)+("[^"\n]*"|[-\d.eE+]+)\]\r?\n\[)'
)
_MARK = rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff|\0\0\xfe\xff"  # A byte-order mark.
_BINARY = re.compile(rb"(?!%b)([^\n]*\0|.*\n\0|.*[\1-\x08\x0e-\x19])" % _MARK, re.DOTALL)
# The fence around a table from a chat, and the zeros with which some exports pad a text.
_PADDING = re.compile(rb'\A```\w*|```\s*\Z|(?<=[^\d\0])\0{1,255}(?=[,;|\t\r\n"])')
_REFUSED = [
    (rb".{257}ustar[\0 ]", "the file is a tar archive; unpack it first"),
    (rb"\xd0\xcf\x11\xe0", "the file is an old or encrypted spreadsheet; save it as CSV or xlsx"),
    (rb"version https://git-lfs", "the file is a Git LFS pointer, not data; run git lfs pull"),
    (rb"(\xef\xbb\xbf)?__label__[^\s,;]+ ", f"holds fastText's lines. {NEEDED_TABLE}"),
]


def _as_utf8(data: bytes, choices: Choices) -> bytes:
    from bs4 import UnicodeDammit

    option = keyword("encoding")
    if choices.encoding:
        try:
            return data.decode(choices.encoding).removeprefix("\ufeff").encode()
        except UnicodeError:
            raise InputError(
                f"the file is not {choices.encoding} text, or is cut short; see {option}"
            ) from None
    # Any bytes are Latin-1, so the library never goes on to guess, or to replace characters.
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin1"])
    if text.original_encoding == "latin1":
        raise InputError(f"{_FORMATS} in UTF-8 or cp1252; it may be cut short, or need {option}")
    if text.original_encoding == "cp1252":
        # A wrong guess can misspell a label, but cannot change a number or join two classes.
        choices.guesses.append(f"the text is not UTF-8, and is read as cp1252; {option} settles it")
    is_utf8 = text.original_encoding == "utf-8"
    return text.detector.markup if is_utf8 else str(text.unicode_markup).encode()


def _open_text(file: IO[bytes], head: bytes, choices: Choices) -> Content:
    if is_web_page(head):
        raise InputError(WEB_PAGE)
    if re.fullmatch(rb"(%b|\xff\xfe\0\0)?" % _MARK, head):
        raise NoRows(f"the file is empty: {_FORMATS}")
    for pattern, message in _REFUSED:
        if re.match(pattern, head, re.DOTALL):
            raise InputError(message)
    if any(mark.startswith(head) for mark in (b"PK\3\4", b"\x93NUMPY", b"PAR1", _HDF5, b"\x80")):
        raise InputError(damaged("only its first bytes are there"))
    # The start is judged first, so that a large file of another kind is never read whole.
    is_binary = _BINARY.match(head) and not choices.encoding
    utf8 = b"" if is_binary else _as_utf8(file.read(), choices)
    utf8 = _PADDING.sub(b"", utf8) if utf8.startswith(b"```") or b"\0" in utf8 else utf8
    if is_binary or b"\0" in utf8:
        raise InputError(
            f"{_FORMATS}; it may be damaged or cut short, or be text that needs "
            f"{keyword('encoding')} (such as utf-16-le)"
        )
    from wfsl_ext.data.readers.tables import csv_files, grids, json_files

    if _JSON.match(utf8) and not choices.delimiter:
        return json_files.open_json(utf8, choices)
    return partial(csv_files.read_grid, grids.Grid(utf8, choices))


def _open_shards(names: list[str], opener: Callable[..., Content], choices: Choices) -> Content:
    from wfsl_ext.data.readers.tables.shards import joined

    def tables(wanted: Wanted) -> Iterator[tuple[str, "Table"]]:
        for name in names:
            with naming_guesses(name, choices), ExitStack() as stack, suppress(NoRows):
                if not callable(content := opener(name, stack)):
                    raise InputError("is not a table, and only tables are joined; give one file")
                yield name, content(wanted)

    if not names:
        raise InputError("holds no file of data")
    return lambda wanted: joined(tables(wanted))


def _open_zip(file: IO[bytes], choices: Choices, stack: ExitStack, depth: int) -> Content:
    with library_errors():
        archive = zipfile.ZipFile(file)
    members = archive.namelist()

    def member(name: str, stack: ExitStack) -> Content:
        data = packed.member(archive, name, choices.limits)
        return _open_file(io.BytesIO(data), choices, stack, depth + 1)

    if any(name.endswith("/data.pkl") for name in members):
        from wfsl_ext.data.readers.torch_files import open_torch

        return open_torch(file, archive, choices)
    if any(name.endswith(".npy") for name in members):
        return open_npz(archive, choices)
    packed.check_zip(archive, choices.limits)
    if _WORKBOOK.issubset(members):
        from wfsl_ext.data.readers.tables import csv_files, xlsx_files

        return partial(csv_files.read_grid, xlsx_files.read_sheet(file, archive, choices))
    if depth or {"mimetype", *_WORKBOOK}.intersection(members):
        raise InputError("an archive or a document that is not read; unpack it, or save it as CSV")
    if any(map(is_picture, names := shard_names(members))):
        raise InputError("is a zip archive of pictures; unpack it, and give the folder")
    return member(names[0], stack) if len(names) == 1 else _open_shards(names, member, choices)


def _open_file(file: IO[bytes], choices: Choices, stack: ExitStack, depth: int = 0) -> Content:
    """`depth` counts the archives around it."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    # First, since it begins with a length, whose bytes can spell any other format's mark.
    if _SAFETENSORS.match(head):
        from safetensors.torch import load  # NumPy has no bfloat16.

        choices.limits.check_unpacked(size, "the tensors")
        with library_errors():
            return open_object(load(file.read()), choices)
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _open_zip(file, choices, stack, depth)
    if head.startswith(b"\x93NUMPY"):
        return open_npy(file, size, choices)
    if head.startswith((b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        from wfsl_ext.data.readers.tables.arrow_files import read_ipc, read_parquet

        return lambda _: (read_parquet if head.startswith(b"PAR1") else read_ipc)(file, choices)
    if any(head.startswith(_HDF5, offset) for offset in (0, 512, 1024, 2048)):
        from wfsl_ext.data.readers.hdf5_files import open_hdf5

        keyed = open_hdf5(file, is_matlab := head.startswith(b"MATLAB"), choices, stack)
        return matlab_files.with_points_in_rows(keyed, choices) if is_matlab else keyed
    if head.startswith(b"MATLAB 5.0 MAT-file"):
        return matlab_files.open_matlab(file, choices)
    if _OLD_TORCH.match(head):
        from wfsl_ext.data.readers.torch_files import open_old_torch

        return open_old_torch(file, size, choices)
    if _PICKLE.match(head):
        return open_object(unpickle(file, choices.limits, size), choices)
    if (data := packed.unpacked(file, head, choices.limits)) is None:
        choices.limits.check_unpacked(size, "the text")
        return _open_text(file, head, choices)
    if depth > 1:  # Such a file can hold itself.
        raise InputError("the file is compressed again and again; unpack it first")
    return _open_file(io.BytesIO(data), choices, stack, depth + 1)


def _open_path(path: str, choices: Choices, stack: ExitStack) -> Content:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError("is a folder, a pipe or a device, not a file; '-' reads standard input")
    choices.limits.check_size(status.st_size, "the file")
    return _open_file(stack.enter_context(open(path, "rb")), choices, stack)


def shards_in(folder: str, below: str = "") -> Iterator[str]:
    """The names in it, and in the folders such as `label=cat` that partition a table."""
    for name in shard_names(os.listdir(os.path.join(folder, below))):
        is_partition = "=" in name and os.path.isdir(os.path.join(folder, below, name))
        yield from shards_in(folder, f"{below}{name}/") if is_partition else [below + name]


@contextmanager
def naming_guesses(name: str, choices: Choices) -> Iterator[None]:
    """Errors and guesses inside the block get the file's name."""
    earlier = len(choices.guesses)
    with naming(name):
        yield
    choices.guesses[earlier:] = [f"{name}: {g}" for g in dict.fromkeys(choices.guesses[earlier:])]


@contextmanager
def opened(source: Any, choices: Choices) -> Iterator[tuple[Content, Choices]]:
    """The content of a file, a folder of tables, standard input as `-`, or a data frame.

    The choices come back with the limits that its size on disk sets.
    """
    is_frame = hasattr(source, "columns")
    path = "the data frame" if is_frame else os.fsdecode(source)

    def shard(name: str, stack: ExitStack) -> Content:
        return _open_path(os.path.join(path, name), choices, stack)

    def sized(size: float) -> Choices:
        return replace(choices, limits=FileLimits.of(choices.limits, size))

    with naming_guesses(path, choices), ExitStack() as stack:
        if is_frame:
            from wfsl_ext.data.readers.tables.arrow_files import read_frame

            yield lambda _: read_frame(source, choices), choices
        elif os.path.isdir(path):
            names = list(shards_in(path))
            choices = sized(sum(os.path.getsize(os.path.join(path, name)) for name in names))
            yield _open_shards(names, shard, choices), choices
        elif path == "-" and not os.path.exists(path):
            choices = sized(len(data := packed.standard_input(choices.limits)))
            yield _open_file(io.BytesIO(data), choices, stack), choices
        else:
            yield _open_path(path, choices := sized(os.path.getsize(path)), stack), choices
