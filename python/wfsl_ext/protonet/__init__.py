"""Trains prototypical networks, and embeds pictures with them."""

from wfsl_ext.data.images import ImageDataset, ImageSplit, open_dataset
from wfsl_ext.protonet.backbones import Conv4, ResNet7, ResNet12
from wfsl_ext.protonet.embedding import embed
from wfsl_ext.protonet.loss import episode_loss
from wfsl_ext.protonet.projection import Projection, fit_projection
from wfsl_ext.protonet.recipe import Recipe, recipe_for
from wfsl_ext.protonet.run import Run, load_run
from wfsl_ext.protonet.training import train

__all__ = [
    "Conv4",
    "ImageDataset",
    "ImageSplit",
    "Projection",
    "Recipe",
    "ResNet7",
    "ResNet12",
    "Run",
    "embed",
    "episode_loss",
    "fit_projection",
    "load_run",
    "open_dataset",
    "recipe_for",
    "train",
]
