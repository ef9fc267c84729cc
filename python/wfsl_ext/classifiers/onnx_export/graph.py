"""Traces a classifier's own code, so that the graph cannot drift from it."""

import logging
import math
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from wfsl_ext.classifiers.base import Classifier

OUTPUTS = "label", "confidence", "answered"


class OnEmbeddings(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ranking, threshold = self.classifier._rank(embeddings), self.classifier.threshold_
        given, confidence = ranking.given, self.classifier._confidence(ranking)
        cutoff = torch.tensor(threshold.cutoff if threshold else math.inf, dtype=torch.float64)
        places = torch.tensor([*self.classifier.counts_.nonzero()[0].tolist(), -1])
        return places[given], confidence, (confidence > cutoff) & (given >= 0)


class OnTokens(nn.Module):
    """An empty text has only so many tokens, and is never answered."""

    def __init__(self, classifier: Classifier, network: nn.Module, empty_tokens: int) -> None:
        super().__init__()
        self.rule, self.network, self.empty_tokens = OnEmbeddings(classifier), network, empty_tokens

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.network({"input_ids": input_ids, "attention_mask": attention_mask})
        label, confidence, answered = self.rule(features["sentence_embedding"])
        return label, confidence, answered & (attention_mask.sum(1) > self.empty_tokens)


def _squared_distances(queries: Tensor, points: Tensor, _metric: str) -> Tensor:
    middle = points.mean(0)
    queries, points = queries - middle, points - middle
    lengths = queries.square().sum(1, keepdim=True) + points.square().sum(1)
    return (lengths - 2 * queries @ points.T).clamp(min=0)


def _places(ascending: Tensor, values: Tensor) -> Tensor:
    """`searchsorted`, which ONNX lacks."""
    return (ascending < values[..., None]).sum(-1)


def traced(module: nn.Module, example: dict[str, Tensor]) -> Any:
    """An `ONNXProgram` that takes any number of rows, and of tokens."""
    free = torch.export.Dim.AUTO
    shapes = {name: {0: free} if name == "embeddings" else {0: free, 1: free} for name in example}
    plain = {
        torch.ops.wfsl_ext.distances.default: _squared_distances,
        torch.ops.aten.searchsorted.Tensor: _places,
    }
    for library in "torch.onnx", "onnx_ir":
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # Remarks on torch's own internals.
        module(**example)  # What a classifier makes on first use must be there before the trace.
        program = torch.export.export(module.eval(), (), example, dynamic_shapes=shapes)
        program = program.run_decompositions(plain)
        try:
            return torch.onnx.export(
                program, input_names=[*example], output_names=OUTPUTS, dynamo=True, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:  # Its own text is advice on filing a report.
            raise error.__cause__ or error from None
