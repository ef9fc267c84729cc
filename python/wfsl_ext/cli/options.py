"""Options that several subcommands share."""

from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]


def as_flag(name: str, value: Any = None) -> str:
    """The flag that stands for a Python argument, with the value if there is one."""
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {':'.join(map(str, value)) if isinstance(value, tuple) else value}"
