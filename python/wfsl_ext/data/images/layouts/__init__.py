"""The ways that each data set is laid out on disk."""

from wfsl_ext.data.images.layouts import cifar, folders, mini_imagenet, omniglot, tiered_imagenet
from wfsl_ext.data.images.layouts.source import Layout

# Layouts that show which data set they hold. Any data set may also be `folders.by_split`.
LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "omniglot": (omniglot.alphabets,),
    "miniimagenet": (mini_imagenet.ren, mini_imagenet.gidaris, mini_imagenet.tables),
    "tieredimagenet": (tiered_imagenet.ren, tiered_imagenet.npz),
    "cifar-fs": (cifar.pickles, cifar.python_batches, cifar.class_folders),
    "folder": (folders.by_split, folders.by_class),
}
