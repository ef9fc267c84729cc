"""The ways that each data set is laid out on disk."""

from wfsl_ext.data.images.layouts import cifar, folders, mini_imagenet, omniglot, tiered_imagenet
from wfsl_ext.data.images.layouts.source import Layout

# In the order that they are tried.
LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "omniglot": (omniglot.alphabets, folders.by_split),
    "miniimagenet": (
        mini_imagenet.ren,
        mini_imagenet.gidaris,
        mini_imagenet.tables,
        folders.by_split,
    ),
    "tieredimagenet": (tiered_imagenet.ren, tiered_imagenet.npz, folders.by_split),
    "cifar-fs": (cifar.pickles, cifar.python_batches, cifar.class_folders, folders.by_split),
    "folder": (folders.by_split, folders.by_class),
}

# These do not show which data set they hold.
ANONYMOUS = (folders.by_split, mini_imagenet.tables)
