"""Folders of pictures as people keep them: nested, split, listed in a table, or on a NAS."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from image_files import encoded, put
from wfsl_ext import InputError
from wfsl_ext.data.images import open_dataset
from wfsl_ext.data.images.picture_inputs import list_pictures
from wfsl_ext.data.readers.choices import Choices

PICTURE = encoded(np.zeros((2, 2), np.uint8))


def tree(root, names):
    for name in names.split():
        put(root / f"{name}.png", PICTURE)
    return root


def labels(root, **choices):
    return list_pictures(root, Choices(**choices)).labels.tolist()


@pytest.mark.parametrize(
    ("names", "top", "deepest"),
    [
        ("drink/cola/1 fruit/apple/1 fruit/lime/1", "drink fruit fruit", "cola apple lime"),
        ("drink/cola/1 fruit/apple/1", "drink fruit", "cola apple"),
        ("cat/1 dog/1 dog/pug/1", "cat dog dog", "cat dog pug"),
        ("photos/cat/1 photos/dog/1", "photos photos", "cat dog"),
        ("june/cat/1 june/dog/1 may/cat/1", "june june may", "cat dog cat"),
        ("a/b/images/1 c/d/images/1", "a c", "images images"),
    ],
)
def test_folders_within_folders_need_a_choice(names, top, deepest, tmp_path):
    with pytest.raises(InputError, match="class_folders='top' or class_folders='deepest'"):
        labels(tree(tmp_path, names))
    assert labels(tmp_path, class_folders="top") == top.split()
    assert labels(tmp_path, class_folders="deepest") == deepest.split()
    assert len(list_pictures(tmp_path, Choices(labelled=False)).items) == len(names.split())


def test_another_choice_is_refused(tmp_path):
    with pytest.raises(InputError, match="class_folders must be 'top' or 'deepest', got 'all'"):
        labels(tmp_path, class_folders="all")


@pytest.mark.parametrize(
    "names",
    ["cat/images/1 dog/images/1", "bus/1 train/1", "invalid/1 valid/1", "neg_test/1 pos_test/1"],
)
def test_these_have_one_reading(names, tmp_path):
    expected = [name.partition("/")[0] for name in names.split()]
    assert labels(tree(tmp_path, names)) == expected
    assert open_dataset("folder", tmp_path).split("all").labels.tolist() == expected


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ("training_set/a/1 training_set/b/1 test_set/a/1", "training_set"),
        ("seg_train/a/1 seg_test/a/1 seg_pred/1", "seg_train"),
        ("TrainData/a/1 TrainData/b/1", "TrainData"),
        ("train2017/1 val2017/1", "train2017"),
        ("train/1 test/1", "train"),
        ("train/a/1 train/b/1 test/1", "train"),
        ("train/images/1 valid/images/1", "train"),
    ],
)
def test_splits_are_never_classes(names, wanted, tmp_path):
    message = f"divided into splits; name one, such as {re.escape(str(tmp_path / wanted))}"
    with pytest.raises(InputError, match=message):
        labels(tree(tmp_path, names))
    if not names.startswith(("train/a", "train/images")):  # Those are a data set's own layout.
        with pytest.raises(InputError, match=message):
            open_dataset("folder", tmp_path)


@pytest.mark.parametrize("folder", ["@eaDir", "#recycle", "$RECYCLE.BIN", ".@__thumb", "@Recycle"])
def test_what_a_disk_adds_is_skipped(folder, tmp_path):
    tree(tmp_path, f"a/1 b/1 a/{folder}/1.png/THUMB {folder}/2")
    assert labels(tmp_path) == ["a", "b"]
    assert len(list_pictures(tmp_path, Choices(labelled=False)).items) == 2
    assert len(open_dataset("folder", tmp_path).split("all")) == 2


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: path.write_text(
        "\n".join(map(json.dumps, table.to_dict("records")))
    ),
    "parquet": lambda table, path: table.to_parquet(path),
}


def describe(folder, suffix="csv", **columns):
    WRITERS[suffix](pd.DataFrame(columns), folder / f"metadata.{suffix}")


@pytest.mark.parametrize("suffix", WRITERS)
def test_labels_come_from_the_metadata(suffix, tmp_path):
    tree(tmp_path, "0 1 more/2 unlisted")
    names, classes = ["more/2.png", "./0.png", "1.png"], ["disc", "box", "disc"]
    describe(tmp_path, suffix, file_name=names, text=["a", "b", "c"], label=classes)
    found = list_pictures(tmp_path, choices := Choices())
    assert (found.items, found.labels.tolist()) == ([tmp_path / name for name in names], classes)
    assert "left out: 'unlisted.png'" in choices.guesses[-1]
    assert labels(tmp_path, label_column="text") == ["a", "b", "c"]
    (tmp_path / "1.png").unlink()
    with pytest.raises(InputError, match=r"lists pictures that are not there: .*1\.png"):
        labels(tmp_path)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("train", "test", "name one, such as .*train"), ("june", "may", "labels of its own; name")],
)
def test_folders_with_metadata_are_not_classes(first, second, message, tmp_path):
    for part in (first, second):
        describe(tree(tmp_path / part, "0 1"), file_name=["0.png", "1.png"], label=["a", "b"])
    with pytest.raises(InputError, match=message):
        labels(tmp_path)


def test_captions_are_no_labels(tmp_path):
    describe(tree(tmp_path, "a/0 b/0"), file_name=["a/0.png", "b/0.png"], text=["one", "two"])
    assert labels(tmp_path) == ["a", "b"]
