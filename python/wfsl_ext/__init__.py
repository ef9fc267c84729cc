"""How far to trust a few-shot prototype classifier.

    protos = wfsl_ext.prototypes(support, labels)
    radii = wfsl_ext.radii(support, labels)
    p = wfsl_ext.bound(embeds, protos, radii)

Each query keeps its label under a redraw of the shots with probability at least `p`.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from wfsl_ext.errors import FallbackWarning, InputError, NoSpreadWarning

if TYPE_CHECKING:
    from wfsl_ext import paper
    from wfsl_ext.analysis.evaluation import Evaluation, evaluate
    from wfsl_ext.data.embeddings import load_embeddings
    from wfsl_ext.ops.bound import bound
    from wfsl_ext.ops.distances import distances
    from wfsl_ext.ops.log_probabilities import log_probabilities
    from wfsl_ext.ops.native import build_info
    from wfsl_ext.ops.prototypes import prototypes
    from wfsl_ext.ops.radii import Radii, radii

__version__ = "0.1.0"

__all__ = [
    "Evaluation",
    "FallbackWarning",
    "InputError",
    "NoSpreadWarning",
    "Radii",
    "bound",
    "build_info",
    "distances",
    "evaluate",
    "load_embeddings",
    "log_probabilities",
    "paper",
    "prototypes",
    "radii",
]

# Names load on first use, so that `wfsl --help` does not wait for torch.
_MODULE_OF = {
    "Evaluation": "analysis.evaluation",
    "Radii": "ops.radii",
    "bound": "ops.bound",
    "build_info": "ops.native",
    "distances": "ops.distances",
    "evaluate": "analysis.evaluation",
    "load_embeddings": "data.embeddings",
    "log_probabilities": "ops.log_probabilities",
    "paper": "paper",
    "prototypes": "ops.prototypes",
    "radii": "ops.radii",
}


def _load() -> None:
    for name, path in _MODULE_OF.items():
        module = importlib.import_module(f"{__name__}.{path}")
        globals()[name] = module if name == path else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _load()
        return globals()[name]


# With torch already loaded there is nothing to save, and an exported graph needs the ops to exist.
if "torch" in sys.modules:
    _load()
