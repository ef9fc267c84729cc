"""Files from `torch.save`."""

import pickle
import re
import warnings
import zipfile
from typing import IO, Any

import torch

from wfsl_ext.data.limits import Limits
from wfsl_ext.data.pickles import STAND_INS, refusal_of
from wfsl_ext.data.readers.stored import library_errors
from wfsl_ext.errors import InputError


def check_archive(archive: zipfile.ZipFile, limits: Limits) -> None:
    """torch unpacks every member, and verifies no checksum."""
    members = archive.infolist()
    limits.check_unpacked(sum(member.file_size for member in members), "the tensors")
    if any(member.filename.endswith("/constants.pkl") for member in members):
        raise InputError("a TorchScript model, which could run code, and not embeddings")
    for member in members:
        if member.CRC:  # torch can be told to write none.
            with library_errors(), archive.open(member) as file:
                while file.read(2**20):
                    pass


def load_torch(file: IO[bytes]) -> Any:
    """The file's content on the CPU. NumPy's arrays in it are `Unfinished`."""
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
