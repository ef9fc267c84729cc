"""A saved classifier: its points and what it learned in safetensors, and a record in JSON."""

import json
import zlib
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

import wfsl_ext
from wfsl_ext._core.migrations import upgraded_classifier_file
from wfsl_ext._core.storage import Format, PathLike, file_errors, write_bytes
from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.inputs import as_points
from wfsl_ext.classifiers.suggestion import SKETCH_WIDTH
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.errors import InputError
from wfsl_ext.guarantees.held_out import HeldOut
from wfsl_ext.guarantees.shots import Shots
from wfsl_ext.guarantees.threshold import Threshold

FORMAT = Format("wfsl-classifier", 4)

_RECORD_KEY, _LEARNED, _HELD_OUT = "wfsl_ext", "learned.", "held_out."
# The checksum takes these first, and then the others by name.
_ORDER = "points", "positions", "originals", "suggested", "digests", "awaited"
_Arrays = dict[str, NDArray[Any]]
_Plain = bool | int | float | str
_NumberType = Annotated[str, Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    rule: str
    options: dict[str, _Plain | None]
    classes: list[_Plain]
    unseen_classes: list[int]  # The positions of those with no shots yet.
    label_type: Literal["str", "object"] | _NumberType
    feature_names: list[str] | None
    threshold: dict[str, int | float | None] | None
    encoder: dict[str, str] | None
    origins: list[str] | None


def _checksum(record: dict[str, Any], arrays: _Arrays) -> int:
    total = zlib.crc32(json.dumps([record, arrays["points"].shape], sort_keys=True).encode())
    for name in sorted(arrays, key=lambda name: ((*_ORDER, name).index(name), name)):
        array = np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<"))
        total = zlib.crc32(array.data, total)
    return total


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{fault['loc'][0]}: {fault['msg']}"


def save(model: Classifier, path: PathLike) -> None:
    _ = model.confidence_scale_  # So that it is stored, as the copies then are.
    options = {name: _plain(value) for name, value in model._options.items()}
    names, classes = getattr(model, "feature_names_in_", None), model.classes_
    arrays = model._shots.arrays()
    fields = {
        "rule": type(model).__name__,
        "options": options | {"encoder": options["encoder"] and (model.encoder_ or {}).get("name")},
        "classes": [_plain(label) for label in classes],
        "unseen_classes": np.flatnonzero(model.counts_ == 0).tolist(),
        "label_type": "str" if classes.dtype.kind in "UT" else classes.dtype.name,
        "feature_names": None if names is None else names.tolist(),
        "threshold": model.threshold_ and asdict(model.threshold_),
        "encoder": model.encoder_,
        "origins": arrays.pop("origins").tolist() if "origins" in arrays else None,
    }
    try:
        record = _Record.model_validate(fields).model_dump()
    except ValidationError as error:
        raise InputError(
            "only labels and options that are numbers or text, and an encoder_ that is a dict of "
            f"text, can be saved ({_first_fault(error)})"
        ) from None
    held_out = vars(model._held_out) if model._held_out else {}
    for prefix, group in (_LEARNED, model._learned), (_HELD_OUT, held_out):
        arrays |= {prefix + name: array for name, array in group.items()}
    arrays |= {} if model._awaited is None else {"awaited": model._awaited}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = FORMAT.dumps({**record, "crc32": _checksum(record, arrays)})
    write_bytes(path, safetensors.numpy.save(arrays, {_RECORD_KEY: header}))


def _read(path: PathLike) -> tuple[dict[str, Any], _Arrays]:
    with file_errors(path), open(path, "rb"):
        pass  # The system names a missing file, or a folder, better than safetensors does.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = FORMAT.loads((file.metadata() or {}).get(_RECORD_KEY, "{}"), path)
            arrays = {name: file.get_tensor(name) for name in {*_ORDER[:2], *file.keys()}}
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"{path}: not a saved classifier, or damaged or cut short ({error})"
        ) from None
    if fields.pop("crc32", None) != _checksum(fields, arrays):
        raise InputError(f"{path}: the file is damaged (its checksum does not match)")
    return upgraded_classifier_file(fields, arrays)


def _rules(base: type[Classifier]) -> dict[str, type[Classifier]]:
    """Those that have been imported. A file never chooses what to import."""
    return {base.__name__: base} | {
        name: rule for child in base.__subclasses__() for name, rule in _rules(child).items()
    }


def _restored(rule: type[Classifier], record: _Record, arrays: _Arrays) -> Classifier:
    model = rule(**record.options)  # type: ignore[arg-type]
    if model.encoder and {"prompt", "white_level"} & set(known := record.encoder or {}):
        model.encoder = Encoder(known["name"]).matching(known)  # Its name alone would lose those.
    model._awaited, model._encoder = arrays.pop("awaited", None), None
    learned, held_out = (
        {
            name.removeprefix(prefix): arrays.pop(name)
            for name in [*arrays]
            if name.startswith(prefix)
        }
        for prefix in (_LEARNED, _HELD_OUT)
    )
    arrays |= {} if record.origins is None else {"origins": np.array(record.origins)}
    shots, model.encoder_ = Shots(**arrays), record.encoder
    rows = len(as_points(model, shots.points, reset=True))
    if any(len(array) != rows for array in arrays.values()):
        raise ValueError("its arrays do not fit its points")
    if model._awaited is not None and model._awaited.shape[1:] != (SKETCH_WIDTH,):
        raise ValueError("the array 'awaited' has the wrong shape")
    classes = np.array(record.classes, dtype=record.label_type)
    model._set_shots(np.delete(classes, record.unseen_classes), shots)
    model._set_learned(learned)
    model._held_out = HeldOut(**held_out) if held_out else None
    model.confidence(shots.points[:1])
    extra = 0, int(model._learns_strangers)
    if not model.counts_.all() or shots.positions.max() + 1 - len(model.classes_) not in extra:
        raise ValueError("its classes do not fit its points")
    model._expect(classes)
    if record.feature_names is not None:
        model.feature_names_in_ = np.array(record.feature_names, dtype=object)
    model.threshold_ = record.threshold and Threshold(**record.threshold)  # type: ignore
    return model


def load(path: PathLike, *, encoder: PathLike | Encoder | None = None) -> Any:
    """The classifier that `save` or the `wfsl` command wrote, in this release or an earlier one.

    Args:
        path: the file. Opening it runs no code.
        encoder: where the classifier's encoder is now, if it has moved, or an `Encoder` that says
            how to run it. By default it is found by its name, when it is first needed.

    Example:
        >>> import wfsl_ext
        >>> model = wfsl_ext.PrototypeClassifier().fit([[0.0], [9.0]], ["cat", "dog"])
        >>> model.save("pets.safetensors")
        >>> wfsl_ext.load("pets.safetensors").decide([[8.0]]).label.tolist()
        ['dog']
    """
    fields, arrays = _read(path)
    name = str(fields.get("rule"))
    getattr(wfsl_ext, name, None)  # Our own rules load on first use.
    if (rule := _rules(Classifier).get(name)) is None:
        raise InputError(f"{path}: needs the rule {name!r}; import the module that defines it")
    try:
        model = _restored(rule, _Record.model_validate(fields), arrays)
    except ValidationError as error:
        raise InputError(f"{path}: the file is damaged ({_first_fault(error)})") from None
    except (ValueError, TypeError, OverflowError, LookupError, RuntimeError) as error:
        raise InputError(f"{path}: the file is damaged ({error})") from None
    return model if encoder is None else model.set_encoder(encoder)
