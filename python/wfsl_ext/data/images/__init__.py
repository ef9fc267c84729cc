"""Image data sets, read in the layouts that they are distributed in and decoded once."""

from wfsl_ext.data.images.dataset import ImageDataset, open_dataset
from wfsl_ext.data.images.split import ImageSplit

__all__ = ["ImageDataset", "ImageSplit", "open_dataset"]
