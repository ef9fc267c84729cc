"""What the command says to a person."""

import contextlib
import json
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from wfsl_ext._core.storage import finite_or_null
from wfsl_ext.errors import EvidenceWarning

# All but the tab and the line feed, with those that reverse the direction of the text.
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NOTED: set[str] = set()


def harmless(text: str) -> str:
    """With its control codes spelled out, since a terminal would obey them."""
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], text)


def say(*lines: str) -> None:
    print(harmless("\n".join(lines)))


def say_json(**fields: Any) -> None:
    print(json.dumps(finite_or_null(fields), indent=2))


def tell(message: str) -> None:
    print(f"wfsl: {harmless(message)}", file=sys.stderr)


def note(message: object, kind: str = "note") -> None:
    """Once in a command, though a result may hold what a warning has said."""
    if str(message) not in _NOTED:
        _NOTED.add(str(message))
        tell(f"{kind}: {message}")


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Each warning is shown as one of our own lines."""
    _NOTED.clear()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(message, "warning")
        warnings.simplefilter("always", EvidenceWarning)
        # The reader has already put the columns in the fitted order.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield
