"""Files from `torch.save`."""

import io
import pickle
import re
import warnings
import zipfile
from typing import IO, Any

import torch

from wfsl_ext.data.damage import damaged, library_errors
from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import STAND_INS, refusal_of
from wfsl_ext.data.readers import packed
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.objects import open_object
from wfsl_ext.data.readers.stored import Keyed
from wfsl_ext.data.readers.torch_survey import Survey
from wfsl_ext.errors import InputError

_NO_DATA = damaged("a tensor's data is not all there")


def _check_archive(archive: zipfile.ZipFile, limits: Limits) -> None:
    """torch unpacks every member, and verifies no checksum."""
    members = archive.infolist()
    if any(member.filename.endswith("/constants.pkl") for member in members):
        raise InputError("a TorchScript model, which could run code, and not embeddings")
    # torch ignores letter case, and must find the same members as are checked here.
    sizes = {member.filename.lower(): member.file_size for member in members}
    if len(sizes) < len(members) or not packed.is_deflated(archive):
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
                survey = Survey(file, member.file_size, limits)
                survey.load()
            folder = name.removesuffix(".pkl")
            if any(n > sizes.get(f"{folder}/{k}".lower(), 0) for k, n in survey.storages.items()):
                raise InputError(_NO_DATA)
            limits.check_unpacked(sum(survey.storages.values()), "the tensors")


def _load(file: IO[bytes]) -> Any:
    """The file's content on the CPU. NumPy's arrays are `Unfinished`."""
    file.seek(0)
    allowed: list[Any] = [(stand_in, name) for name, stand_in in STAND_INS.items()]
    with library_errors(), torch.serialization.safe_globals(allowed), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            # torch's own message advises turning the protection off.
            if name := re.search(r"GLOBAL (\S+)", str(error)):
                raise refusal_of(name[1]) from None
            raise InputError(
                "torch cannot read the file without running code: it is damaged, or was saved "
                "with a pickle_protocol other than the default"
            ) from None


def open_old_torch(file: IO[bytes], size: int, choices: Choices) -> Keyed:
    """Five pickles, of which the last lists the data that follows."""
    choices.limits.check_unpacked(size, "the tensors")
    with library_errors():
        survey = Survey(file, size, choices.limits)
        listed = [survey.load() for _ in range(5)][-1]
        # torch would give an unlisted tensor whatever was in memory.
        if set(survey.storages) - set(listed) or sum(survey.storages.values()) > size:
            raise InputError(_NO_DATA)
    del survey
    return open_object(_load(file), choices)


def open_torch(file: IO[bytes], archive: zipfile.ZipFile, choices: Choices) -> Keyed:
    with library_errors():
        _check_archive(archive, choices.limits)
    return open_object(_load(file), choices)
