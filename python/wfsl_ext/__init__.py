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
    from wfsl_ext import experiments, paper, protonet
    from wfsl_ext.analysis.certificate import Certificate, certify
    from wfsl_ext.analysis.classifier import PrototypeClassifier
    from wfsl_ext.analysis.evaluation import Evaluation, evaluate
    from wfsl_ext.analysis.evidence import EvidenceWarning
    from wfsl_ext.analysis.forecasting import Forecast, forecast
    from wfsl_ext.analysis.transport import class_distances, set_radii, wasserstein
    from wfsl_ext.data.embeddings import GuessWarning, load_embeddings
    from wfsl_ext.data.limits import Limits
    from wfsl_ext.ops.bound import bound
    from wfsl_ext.ops.distances import distances
    from wfsl_ext.ops.log_probabilities import log_probabilities
    from wfsl_ext.ops.native import build_info
    from wfsl_ext.ops.prototypes import prototypes
    from wfsl_ext.ops.radii import Radii, radii
    from wfsl_ext.ops.stability import Stability, stability

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "Evaluation",
    "EvidenceWarning",
    "FallbackWarning",
    "Forecast",
    "GuessWarning",
    "InputError",
    "Limits",
    "NoSpreadWarning",
    "PrototypeClassifier",
    "Radii",
    "Stability",
    "bound",
    "build_info",
    "certify",
    "class_distances",
    "distances",
    "evaluate",
    "experiments",
    "forecast",
    "load_embeddings",
    "log_probabilities",
    "paper",
    "protonet",
    "prototypes",
    "radii",
    "set_radii",
    "stability",
    "wasserstein",
]

# Names load on first use, so that `wfsl --help` does not wait for torch.
_MODULE_OF = {
    "Evaluation": "analysis.evaluation",
    "Radii": "ops.radii",
    "Stability": "ops.stability",
    "bound": "ops.bound",
    "build_info": "ops.native",
    "distances": "ops.distances",
    "evaluate": "analysis.evaluation",
    "log_probabilities": "ops.log_probabilities",
    "paper": "paper",
    "prototypes": "ops.prototypes",
    "radii": "ops.radii",
    "stability": "ops.stability",
}

# These load one at a time, even beside torch: some bring libraries that are slow to import.
_DEFERRED_MODULE_OF = {
    "Certificate": "analysis.certificate",
    "EvidenceWarning": "analysis.evidence",
    "Forecast": "analysis.forecasting",
    "GuessWarning": "data.embeddings",
    "Limits": "data.limits",
    "PrototypeClassifier": "analysis.classifier",
    "certify": "analysis.certificate",
    "class_distances": "analysis.transport",
    "experiments": "experiments",
    "forecast": "analysis.forecasting",
    "load_embeddings": "data.embeddings",
    "protonet": "protonet",
    "set_radii": "analysis.transport",
    "wasserstein": "analysis.transport",
}


def _load(module_of: dict[str, str]) -> None:
    for name, path in module_of.items():
        module = importlib.import_module(f"{__name__}.{path}")
        globals()[name] = module if name == path else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULE_OF:
            _load(_MODULE_OF)
        elif name in _DEFERRED_MODULE_OF:
            _load({name: _DEFERRED_MODULE_OF[name]})
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]


# With torch already loaded there is nothing to save, and an exported graph needs the ops to exist.
if "torch" in sys.modules:
    _load(_MODULE_OF)
