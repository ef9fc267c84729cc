"""Eq. 2: the log-softmax of negative squared distances."""

from torch import Tensor

from wfsl_ext._core.dtypes import result_dtype, widen
from wfsl_ext.reference.distances import squared_distances


def log_probabilities(embeds: Tensor, protos: Tensor) -> Tensor:
    scores = -squared_distances(widen(embeds), widen(protos))
    return scores.log_softmax(-1).to(result_dtype(embeds, protos))
