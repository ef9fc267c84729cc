"""The formulas of "Wasserstein Generalization Bound for Few-Shot Learning", as printed.

They are here to be studied and compared. For a number that can be relied on, use `wfsl_ext.bound`.
"""

from wfsl_ext.ops.paper_bound import bound
from wfsl_ext.paper.ball import in_ball
from wfsl_ext.paper.formulas import kl_divergence, total_variation, variance, vc_deviation

__all__ = ["bound", "in_ball", "kl_divergence", "total_variation", "variance", "vc_deviation"]
