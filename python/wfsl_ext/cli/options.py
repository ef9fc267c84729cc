"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wfsl_ext.errors import InputError


def option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


STDOUT = Path("-")


def _file_or_stdout(text: str) -> Path:
    """`Path` drops the `./` that tells a file called `-` from standard output."""
    return Path(text).absolute() if Path(text) == STDOUT and text != "-" else Path(text)


def _folder(text: str) -> Path:
    if text == "-":
        raise InputError("--out names a folder here, so it cannot be -, which is standard output")
    return Path(text)


def file_option(metavar: str, meaning: str) -> Any:
    meaning += " Give - for standard output."
    return typer.Option(metavar=metavar, help=meaning, parser=_file_or_stdout)


def folder_option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, parser=_folder)


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
SEED = option("S", "Fixes every random draw.")
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A classifier that `wfsl fit` saved.")]
UnlabelledFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="Embeddings, texts or a folder of pictures, with no need of labels."
    ),
]
CsvOut = Annotated[Path | None, file_option("CSV", "The file to write, if any.")]

# A command gives each of these its default from `Limits`, such as `Limits.file_gb`.
MaxFileGb = Annotated[float, option("GB", "Refuse a larger file.")]
MaxUnpackedGb = Annotated[float, option("GB", "Refuse a file that unpacks to more.")]
MaxClasses = Annotated[int, option("N", "Refuse more classes.")]
MaxWidth = Annotated[int, option("D", "Refuse wider embeddings.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def as_flag(name: str, value: Any = None) -> str:
    """The flag that stands for a Python argument, with the value if there is one."""
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {':'.join(map(str, value)) if isinstance(value, tuple) else value}"


def check_share(flag: str, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise InputError(f"{flag} must be above 0 and below 1, such as 0.05 for 5%, got {share:g}")
