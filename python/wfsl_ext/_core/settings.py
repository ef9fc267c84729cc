"""Checked, immutable settings, and the stored records that are checked likewise."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from wfsl_ext._core.listing import first_few
from wfsl_ext._core.storage import Format, PathLike
from wfsl_ext.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def _first_fault(error: ValidationError) -> str:
    """The first fault, in one line that names the setting."""
    fault = error.errors()[0]
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"there is no setting {where!r}"
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] not in ("value_error", "missing"):
        message += f", got {fault['input']!r:.80}"
    return f"{where}: {message[0].lower()}{message[1:]}" if where else message


class Growing(BaseModel):
    """May gain fields with defaults, which an object pickled by an earlier release then has too."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        defaults = vars(self.model_construct())
        added = {name: value for name, value in defaults.items() if name not in state["__dict__"]}
        super().__setstate__({**state, "__dict__": state["__dict__"] | added})


class Settings(Growing):
    """Refuses unknown names and wrong values with our own error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_first_fault(error)) from None


def read_checked(model: type[Model], stored_as: Format, path: PathLike) -> Model:
    try:
        return model.model_validate(stored_as.read(path))
    except ValidationError as error:
        raise InputError(f"{path}: {_first_fault(error)}") from None


def _differences(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in {**stored, **wanted}:
            yield from _differences(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"{name} {stored!r:.24}, not {wanted!r:.24}"


def differences(stored: Any, wanted: Any) -> str:
    """Where two JSON values differ, in words. Empty if they are equal."""
    found = list(_differences(stored, wanted))
    return first_few(found, len(found), most=4, separator="; ")
