"""A saved classifier: its labelled points in safetensors, with a JSON record in the header."""

import json
import zlib
from dataclasses import asdict
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from wfsl_ext._core.duplicates.texts import DIGESTS_OF_A_TEXT
from wfsl_ext._core.storage import Format, PathLike, file_errors, write_bytes
from wfsl_ext.analysis.classifier.fitted import Known, Score
from wfsl_ext.analysis.classifier.suggestion import SKETCH_WIDTH
from wfsl_ext.analysis.threshold import Threshold
from wfsl_ext.errors import InputError

FORMAT = Format("wfsl-classifier", 3)

_RECORD_KEY = "wfsl_ext"
# In the checksum's order. Versions 1 and 2 have only the first two.
_ARRAYS = "points", "positions", "originals", "suggested", "digests", "awaited"
_Label = bool | int | float | str
_Share = Annotated[float, Field(gt=0, lt=1)]
_NumberType = Annotated[str, Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]


class Saved(NamedTuple):
    points: NDArray[Any]  # [M, D]
    labels: NDArray[Any]  # [M]
    reject: float | None
    unknown_label: Any
    feature_names: list[str] | None
    reject_scope: str
    calibrate: bool
    threshold: Threshold | None
    encoder: dict[str, str] | None
    known: Known
    awaited: NDArray[Any] | None  # [A, 8]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Threshold(_Strict):
    cutoff: Annotated[float, Field(ge=0, le=1)]
    error: _Share
    confidence: _Share
    samples: NonNegativeInt
    answered: NonNegativeInt
    wrong: NonNegativeInt


class _Record(_Strict):
    classes: list[_Label]
    label_type: Literal["str", "object"] | _NumberType
    reject: float | None
    unknown_label: _Label | None
    feature_names: list[str] | None
    # Version 1 has none of these.
    reject_scope: str = "class"
    calibrate: bool = False
    confidence_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    threshold: _Threshold | None = None
    encoder: dict[str, str] | None = None
    # Nor has version 2 this.
    reject_score: Score = "own"


_SETTINGS = [name for name in Saved._fields if name in _Record.model_fields]


def _checksum(record: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> int:
    total = zlib.crc32(json.dumps([record, arrays["points"].shape], sort_keys=True).encode())
    for array in (arrays[name] for name in _ARRAYS if name in arrays):
        total = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, total)
    return total


def _check_arrays(arrays: dict[str, NDArray[Any]]) -> None:
    rows = len(arrays["points"])
    expected = {
        "originals": ("i", (rows,)),
        "suggested": ("b", (rows,)),
        "digests": ("u", (rows, DIGESTS_OF_A_TEXT)),
        "awaited": ("f", (len(arrays.get("awaited", ())), SKETCH_WIDTH)),
    }
    for name in arrays.keys() - _ARRAYS[:2]:
        if (arrays[name].dtype.kind, arrays[name].shape) != expected.get(name):
            raise ValueError(f"the array {name!r} does not fit the points")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{fault['loc'][0]}: {fault['msg']}"


def write_classifier(path: PathLike, saved: Saved) -> None:
    classes, positions = np.unique(saved.labels, return_inverse=True)
    fields = {name: getattr(saved, name) for name in _SETTINGS} | {
        "classes": [_plain(label) for label in classes],
        "label_type": "str" if classes.dtype.kind in "UT" else classes.dtype.name,
        "unknown_label": _plain(saved.unknown_label),
        "threshold": saved.threshold and asdict(saved.threshold),
        "confidence_scale": saved.known.scale,
        "reject_score": saved.known.reject_score,
    }
    try:
        record = _Record.model_validate(fields).model_dump()
    except ValidationError as error:
        raise InputError(
            "only labels that are numbers or text, and an encoder_ that is a dict of text, can be "
            f"saved ({_first_fault(error)})"
        ) from None
    known = saved.known
    parts = saved.points, positions, known.originals, known.suggested, known.digests, saved.awaited
    pairs = zip(_ARRAYS, parts, strict=True)
    arrays = {name: np.ascontiguousarray(part) for name, part in pairs if part is not None}
    header = FORMAT.dumps({**record, "crc32": _checksum(record, arrays)})
    write_bytes(path, safetensors.numpy.save(arrays, {_RECORD_KEY: header}))


def read_classifier(path: PathLike) -> Saved:
    with file_errors(path), open(path, "rb"):
        pass  # The system names a missing file, or a folder, better than safetensors does.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = FORMAT.loads((file.metadata() or {}).get(_RECORD_KEY, "{}"), path)
            arrays = {name: file.get_tensor(name) for name in {*_ARRAYS[:2], *file.keys()}}
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"{path}: not a saved classifier, or damaged or cut short ({error})"
        ) from None
    if fields.pop("crc32", None) != _checksum(fields, arrays):
        raise InputError(f"{path}: the file is damaged (its checksum does not match)")
    try:
        record = _Record.model_validate(fields)
        labels = np.array(record.classes, dtype=record.label_type)[arrays["positions"]]
        _check_arrays(arrays)
    except ValidationError as error:
        raise InputError(f"{path}: the file is damaged ({_first_fault(error)})") from None
    except (ValueError, TypeError, OverflowError, IndexError) as error:
        raise InputError(f"{path}: the file is damaged ({error})") from None
    settings = {name: getattr(record, name) for name in _SETTINGS}
    settings["threshold"] = record.threshold and Threshold(**record.threshold.model_dump())
    marks = {name: arrays.get(name) for name in ("suggested", "digests", "originals")}
    known = Known(**marks, scale=record.confidence_scale, reject_score=record.reject_score)
    return Saved(arrays["points"], labels, **settings, known=known, awaited=arrays.get("awaited"))
