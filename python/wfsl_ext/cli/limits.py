"""The options that raise the limits on files. Their defaults are the fields of `Limits`:

def command(max_file_gb: MaxFileGb = Limits.file_gb) -> None:
    limits = Limits(file_gb=max_file_gb)
"""

from typing import Annotated

import typer

MaxFileGb = Annotated[
    float, typer.Option("--max-file-gb", metavar="GB", help="Refuse a larger file.")
]
MaxUnpackedGb = Annotated[
    float,
    typer.Option("--max-unpacked-gb", metavar="GB", help="Refuse a file that unpacks to more."),
]
MaxClasses = Annotated[int, typer.Option("--max-classes", metavar="N", help="Refuse more classes.")]
MaxWidth = Annotated[int, typer.Option("--max-width", metavar="D", help="Refuse wider embeddings.")]
