"""Checked, immutable settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from wfsl_ext.errors import InputError


def explain(error: ValidationError) -> str:
    """The first fault, in one line that names the setting."""
    fault = error.errors()[0]
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"there is no setting {where!r}"
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] not in ("value_error", "missing"):
        message += f", got {fault['input']!r:.80}"
    return f"{where}: {message[0].lower()}{message[1:]}" if where else message


class Settings(BaseModel):
    """Refuses unknown names and wrong values with our own error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(explain(error)) from None


def differences(stored: Any, wanted: Any, name: str = "") -> list[str]:
    """Where two JSON values differ, in words."""
    if not (isinstance(stored, dict) and isinstance(wanted, dict)):
        return [] if stored == wanted else [f"{name} {stored!r:.24}, not {wanted!r:.24}"]
    return [
        found
        for key in {**stored, **wanted}
        for found in differences(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    ]
