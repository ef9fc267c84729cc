"""How far to trust a few-shot prototype classifier.

A query keeps its class, when the shots are drawn again, with a chance of at least its bound:

    >>> import wfsl_ext
    >>> support = [[[0.0], [4.0]], [[5.0], [9.0]]]  # Two classes of two points.
    >>> protos, radii = wfsl_ext.prototypes(support), wfsl_ext.radii(support)
    >>> wfsl_ext.bound([[1.0], [4.0]], protos, radii, tight=True).round(decimals=2).tolist()
    [1.0, 0.69]
"""

import importlib
import sys
from typing import Any

from wfsl_ext import errors as errors
from wfsl_ext._core import migrations as _migrations  # noqa: F401

__version__ = "0.3.0"

# The stub lists the public names, one to a line. Each loads on first use, so that the command's
# help does not wait for torch. It takes no library, so that the ops need only torch and NumPy.
with open(f"{__file__}i", encoding="utf-8") as _stub:
    _MODULE_OF = {words[3]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULE_OF[name] == ".":
        return importlib.import_module(f".{name}", __name__)
    globals()[name] = getattr(importlib.import_module(_MODULE_OF[name], __name__), name)
    globals()[name].__module__ = __name__  # What a pickle calls it.
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# With torch already loaded there is nothing to save, and an exported graph needs the ops to exist.
if "torch" in sys.modules:
    importlib.import_module(".ops", __name__)
