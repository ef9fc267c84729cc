"""scripts/tiered-subset, on a made-up Tiny ImageNet."""

import subprocess

import image_files as files
from manual import ROOT
from wfsl_ext import protonet

SPLITS = {"train": ["n00000001", "n00000002"], "val": ["n00000003"], "test": ["n00000004"]}


def test_only_the_classes_of_both_data_sets_are_laid_out(tmp_path):
    def lay_out():
        command = [ROOT / "scripts" / "tiered-subset", "tiny set", ".", "tieredimagenet"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for split, names in SPLITS.items():  # A superclass in the second column is not a class.
        rows = (f"{name},n00000005\r\n" for name in ["n00000009", *names])
        (tmp_path / f"{split}.csv").write_text("".join(rows))
    refused = lay_out()
    assert (refused.returncode, "holds no class of ./train.csv" in refused.stderr) == (2, True)

    tiny = files.pictures_of(3, classes={"train": [f"n0000000{i}" for i in range(1, 6)]})
    for name, pictures in tiny["train"].items():
        folder = tmp_path / "tiny set" / "train" / name
        files.put(folder / f"{name}_boxes.txt", b"")
        for i, picture in enumerate(pictures):
            files.put(folder / "images" / f"{name}_{i}.JPEG", files.jpeg(picture))
    assert [lay_out().returncode for _ in range(2)] == [0, 0]
    data = protonet.open_dataset("tieredimagenet", tmp_path, size=16)
    for split, names in SPLITS.items():
        assert (list(data.split(split).classes), len(data.split(split))) == (names, 3 * len(names))
