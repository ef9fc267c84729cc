"""Keeps the modules that users' pickles name importable, though their contents have moved."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each former module's present one, and the present name of anything in it that was renamed.
_MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "wfsl_ext.analysis.evidence": ("wfsl_ext.errors", {}),
    "wfsl_ext.analysis.forecasting.gaussian_classes": (
        "wfsl_ext.analysis._old_pickles",
        {"GaussianClasses": "Attributes"},
    ),
    "wfsl_ext.analysis.forecasting.lead_sample": (
        "wfsl_ext.analysis._old_pickles",
        {"LeadSample": "Values", "Pairs": "Values"},
    ),
    "wfsl_ext.analysis.forecasting.learning_curve": (
        "wfsl_ext.analysis._old_pickles",
        {"LearningCurve": "Attributes"},
    ),
    "wfsl_ext.analysis.margin_sample": (
        "wfsl_ext.analysis._old_pickles",
        {"MarginSample": "Values", "Pairs": "Values"},
    ),
    "wfsl_ext.analysis.transport": ("wfsl_ext.ops.transport", {}),
    "wfsl_ext.ops.native": ("wfsl_ext._runtime.build", {}),
    "wfsl_ext.paper.paper_bound": ("wfsl_ext.ops.paper_bound", {}),
}


class _FormerModules:
    """An import hook, which is both the finder and the loader."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        present, renamed = _MOVED[module.__name__]
        names = vars(importlib.import_module(present))
        vars(module).update({name: value for name, value in names.items() if name[0] != "_"})
        vars(module).update({former: names[name] for former, name in renamed.items()})


sys.meta_path.append(_FormerModules())
