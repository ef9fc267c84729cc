"""The accuracy of an embedding over random episodes."""

from wfsl_ext.analysis.evaluation.accuracy import Evaluation, evaluate, evaluate_pool

__all__ = ["Evaluation", "evaluate", "evaluate_pool"]
