"""The `wfsl` command. Each subcommand imports what it needs, so that help is instant."""

import sys

import typer

from wfsl_ext._core.spelling import FLAG_SPELLING
from wfsl_ext.cli.certify import certify
from wfsl_ext.cli.compare import compare
from wfsl_ext.cli.embed import embed
from wfsl_ext.cli.fit import fit
from wfsl_ext.cli.info import info
from wfsl_ext.cli.messages import plain_warnings, tell
from wfsl_ext.cli.options import as_flag
from wfsl_ext.cli.predict import predict
from wfsl_ext.cli.report import report
from wfsl_ext.cli.reproduce import reproduce
from wfsl_ext.cli.suggest import suggest
from wfsl_ext.cli.train import train
from wfsl_ext.errors import InputError

app = typer.Typer(
    help="How far to trust a few-shot prototype classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (fit, predict, certify, suggest, compare, report, train, embed, reproduce, info):
    app.command()(command)


def main() -> None:
    # A label that the terminal cannot encode must not cost the user the report.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    before = FLAG_SPELLING.set(as_flag)
    try:
        with plain_warnings():
            app(prog_name="wfsl")
    except InputError as error:
        tell(str(error))
        sys.exit(2)
    finally:
        FLAG_SPELLING.reset(before)
