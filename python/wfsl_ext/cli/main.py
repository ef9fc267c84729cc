"""The `wfsl` command. Each subcommand imports what it needs, so that help is instant."""

import atexit
import contextlib
import errno
import gc
import os
import sys

import typer

from wfsl_ext._core.spelling import FLAG_SPELLING
from wfsl_ext.cli.audit import audit
from wfsl_ext.cli.certify import certify
from wfsl_ext.cli.compare import compare
from wfsl_ext.cli.embed import embed
from wfsl_ext.cli.export import export
from wfsl_ext.cli.fit import fit
from wfsl_ext.cli.info import info
from wfsl_ext.cli.messages import plain_warnings, tell
from wfsl_ext.cli.options import as_flag
from wfsl_ext.cli.predict import predict
from wfsl_ext.cli.report import report
from wfsl_ext.cli.reproduce import reproduce
from wfsl_ext.cli.suggest import suggest
from wfsl_ext.cli.train import train
from wfsl_ext.data.limits import is_out_of_memory
from wfsl_ext.errors import InputError

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

app = typer.Typer(
    help="How far to trust a few-shot classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_FOR_CLASSIFIERS = fit, certify, predict, audit, suggest, export
for command in (*_FOR_CLASSIFIERS, compare, report, train, embed, reproduce, info):
    app.command()(command)


def _run() -> None:
    try:
        with contextlib.redirect_stdout(sys.stdout):  # Undoes the diversion after `--out -`.
            app(prog_name="wfsl")
    finally:
        if sys.stdout:
            sys.stdout.flush()  # Left to Python's exit, a failure could not be reported.


def _drop_output() -> None:
    """Python would try to write what is left again as it exits, and print a second error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # The libraries' imports make millions of objects, which the collector would keep searching.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A label that the terminal cannot encode must not cost the user the report.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    before = FLAG_SPELLING.set(as_flag)
    try:
        with plain_warnings():
            _run()
    except InputError as error:
        tell(str(error))
        sys.exit(2)
    except OSError as error:
        _drop_output()
        is_output = error.filename is None and error.errno in _WRITE_ERRORS
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has had enough.
            tell(f"the output cannot be written: {error.strerror}" if is_output else str(error))
        sys.exit(1)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        tell("there is not enough memory for this; use fewer rows, or allow the command more")
        sys.exit(1)
    finally:
        FLAG_SPELLING.reset(before)
