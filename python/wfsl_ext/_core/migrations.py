"""Opens the pickles and the classifier files of earlier releases.

Since 0.3 a pickle names only public classes, by their public names, and holds plain values. So
the names that are listed here are all that there will ever be.
"""

import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Fields = dict[str, Any]


class PlainTuple(tuple[Any, ...]):
    def __new__(cls, *values: Any) -> Any:
        return values


_TUPLE = f"{__name__}:PlainTuple"
# The modules that pickles name. A name that one of them has lost is public, unless it is listed.
_FORMER: dict[str, dict[str, str]] = {
    "analysis.certificate": {"_Evidence": _TUPLE, "_Ramps": _TUPLE},
    "analysis.classifier": {},
    "analysis.evidence": {},
    "analysis.margin_sample": {
        "MarginSample": "wfsl_ext.analysis.forecasting.lead_sample:LeadSample",
        "Pairs": "wfsl_ext.analysis.forecasting.lead_sample:Pairs",
    },
    "analysis.threshold": {},
    "analysis.transport": {},
    "ops.native": {},
    "paper.paper_bound": {"bound": "wfsl_ext.paper:bound"},
}


class _FormerNames:
    """An import hook, which is both the finder and the loader."""

    def find_spec(self, name: str, path: Any, _target: Any = None) -> ModuleSpec | None:
        if not name.startswith("wfsl_ext.") or name.removeprefix("wfsl_ext.") not in _FORMER:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = _FORMER[module.__name__.removeprefix("wfsl_ext.")]

        def present(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return pkgutil.resolve_name(moved.get(name, f"wfsl_ext:{name}"))

        vars(module)["__getattr__"] = present


sys.meta_path.append(_FormerNames())

# What a classifier had before it could choose.
_FIRST_OPTIONS = {"encoder": None, "reject_scope": "class", "calibrate": False}


def _learned(scale: float | None, reject_score: str) -> _Fields:
    import numpy as np

    found = {"scale": scale, "by_own_distance": reject_score == "own" or None}
    return {name: np.array(value) for name, value in found.items() if value is not None}


def upgraded_classifier(state: _Fields) -> _Fields:
    """A pickled classifier's attributes. Before 0.3 it could only be a `PrototypeClassifier`."""
    if "encoder" in state:
        return state
    state = _FIRST_OPTIONS | state
    if "prototypes_" not in state:
        return state
    names = "encoder", "reject", "unknown_label", "reject_scope", "calibrate"
    state["_options"] = {name: state.pop(f"_{name}", state[name]) for name in names}
    known = state.pop("_known", {"scale": state.pop("_known_scale", None), "reject_score": "own"})
    state["_learned"] = _learned(known.pop("scale"), known.pop("reject_score"))
    state["_shots"] = known | {name: state.pop(f"_{name}") for name in ("points", "positions")}
    return dict.fromkeys(["threshold_", "encoder_", "_encoder", "_awaited"]) | state


def upgraded_classifier_file(record: _Fields, arrays: _Fields) -> tuple[_Fields, _Fields]:
    """Versions 1 to 3 name no rule."""
    if "rule" in record:
        return record, arrays
    record = {"rule": "PrototypeClassifier", "threshold": None} | _FIRST_OPTIONS | record
    names = "reject", "unknown_label", "reject_scope", "calibrate"
    record["options"] = {name: record.pop(name, None) for name in names}
    learned = _learned(record.pop("confidence_scale", None), record.pop("reject_score", "own"))
    return record, arrays | {f"learned.{name}": array for name, array in learned.items()}
