"""Opens the pickles and the classifier files of earlier releases.

Since 0.3 a pickle names only public classes, by their public names, and holds plain values. So
the names that are listed here are all that there will ever be.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

_Fields = dict[str, Any]


class Former:
    """Stands in for a private class. A named tuple opens as a tuple, and others as attributes."""

    def __new__(cls, *values: Any) -> Any:
        return values or SimpleNamespace()


# The modules that are gone, and that pickles name.
_FORMER = {
    *(f"analysis.{name}" for name in ("certificate", "classifier", "evidence", "margin_sample")),
    *(f"analysis.{name}" for name in ("threshold", "transport")),
    *(f"analysis.forecasting.{n}" for n in ("gaussian_classes", "lead_sample", "learning_curve")),
    *(f"report.{name}" for name in ("certified", "curves", "outlook", "summary", "verdict")),
    "ops.native",
    "paper.paper_bound",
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
        package = "wfsl_ext.paper" if ".paper." in module.__name__ else "wfsl_ext"

        def present(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return getattr(importlib.import_module(package), name, Former)

        vars(module)["__getattr__"] = present


sys.meta_path.append(_FormerNames())

# What a classifier had before it could choose.
_FIRST_OPTIONS = {"encoder": None, "reject_scope": "class", "calibrate": False}


def _learned(scale: float | None, reject_score: str) -> _Fields:
    import numpy as np

    found = {"confidence_scale": scale, "by_own_distance": reject_score == "own" or None}
    return {name: np.array(value) for name, value in found.items() if value is not None}


def upgraded_curve(curve: Any) -> _Fields:
    """The plain values of a pickled `Forecast`'s learning curve."""
    if isinstance(curve, dict):
        return curve
    of_pairs = "gap variance noise_share rival_size rival_spread size spread overlap"
    names = "pairs residuals weights all_pairs correlation classes scored ways reach tail_weight"
    sample = dict(zip(names.split(), curve._sample, strict=False))
    for name in ("pairs", "all_pairs"):
        sample[name] = dict(zip(of_pairs.split(), sample[name], strict=True))
    if sample.get("ways") is None:  # The first release kept a column for each of up to 32 rivals.
        rivals = sample["residuals"].shape[1]
        sample["ways"] = rivals + 1 if rivals < 32 else sample["classes"]
    sample |= {"sizes": curve._sizes, "known_share": curve._known_share}
    return {"sample": {"reach": 1.0, "tail_weight": 1.0} | sample, "errors": curve._errors}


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
    return dict.fromkeys(["threshold_", "encoder_", "_encoder", "_awaited", "_held_out"]) | state


def upgraded_classifier_file(record: _Fields, arrays: _Fields) -> tuple[_Fields, _Fields]:
    """Versions 1 to 3 name no rule."""
    if "rule" in record:
        return record, arrays
    record = {"threshold": None, "origins": None, "unseen_classes": []} | _FIRST_OPTIONS | record
    record["rule"] = "PrototypeClassifier"
    names = "reject", "unknown_label", "reject_scope", "calibrate"
    record["options"] = {name: record.pop(name, None) for name in names}
    learned = _learned(record.pop("confidence_scale", None), record.pop("reject_score", "own"))
    return record, arrays | {f"learned.{name}": array for name, array in learned.items()}
