"""Scores a network on the validation classes while it trains."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wfsl_ext.data.images import ImageSplit
from wfsl_ext.protonet.episodes import score_split
from wfsl_ext.protonet.held_split import held_if_it_fits
from wfsl_ext.protonet.run import Protocol


def shortened(split: ImageSplit, pictures: int | None) -> ImageSplit:
    """With at most so many pictures of each class, spread evenly over it."""
    if pictures is None:
        return split
    stored, kept = split.stored, []
    for rows in split.members[: len(stored.classes)]:
        kept.append(rows[np.linspace(0, len(rows) - 1, min(pictures, len(rows))).astype(int)])
    rows = np.concatenate(kept)
    fewer = stored._replace(pixels=stored.pixels[rows], labels=stored.labels[rows])
    return replace(split, stored=fewer)


class Validation:
    def __init__(self, split: ImageSplit, protocol: Protocol, device: torch.device) -> None:
        self.split = held_if_it_fits(shortened(split, protocol.recipe.validation_pictures), device)
        self.shots, self.episodes = protocol.recipe.shots, protocol.validation_episodes

    def accuracy(self, embeddings: Tensor) -> float:
        """At the shots that it is trained for. The episodes are the same every time."""
        accuracies = [
            score_split(embeddings, self.split, shots, self.episodes).accuracy
            for shots in range(self.shots[0], self.shots[1] + 1)
        ]
        return float(np.mean(accuracies))
