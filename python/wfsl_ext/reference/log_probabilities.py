"""Eq. 2: the log-softmax of negative squared distances."""

from torch import Tensor

from wfsl_ext.reference.distances import squared_distances
from wfsl_ext.reference.precision import result_dtype, widen


def log_probabilities(embeds: Tensor, protos: Tensor) -> Tensor:
    scores = -squared_distances(widen(embeds), widen(protos))
    return scores.log_softmax(-1).to(result_dtype(embeds, protos))
