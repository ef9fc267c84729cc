"""A cold `wfsl predict`, beside a bare script that loads the encoder and embeds the same texts."""

import numpy as np
import pytest

from test_scale import python

ENCODER, ROUNDS, MOST_RATIO = "all-MiniLM-L6-v2", 2, 1.1
WORDS = "my card was declined where is the parcel please refund this duplicate subscription charge"

BARE = f"""
import csv, sys
from sentence_transformers import SentenceTransformer

with open(sys.argv[1]) as file:
    SentenceTransformer({ENCODER!r}).encode([row["text"] for row in csv.DictReader(file)])
"""


def write_texts(path, count):
    random = np.random.default_rng(count)
    texts = [" ".join(random.choice(WORDS.split(), random.integers(6, 26))) for _ in range(count)]
    path.write_text("text,label\n" + "".join(f"{t},c{i % 3}\n" for i, t in enumerate(texts)))
    return path


@pytest.mark.parametrize("count", [20, pytest.param(2000, marks=pytest.mark.full)])
def test_predict(count, threads, device, tables, tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers", reason="needs the extra 'sentences'")
    if device.type != "cpu":
        pytest.skip("the comparison is of CPU time")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("WFSL_CACHE", str(tmp_path / "cache"))
    shots, model = write_texts(tmp_path / "shots.csv", 15), tmp_path / "model"
    python(threads, "-m", "wfsl_ext", "fit", shots, "--encoder", ENCODER, "--out", model)

    texts, turns = write_texts(tmp_path / "texts.csv", count), []
    commands = {"wfsl predict": ("-m", "wfsl_ext", "predict", model), "bare script": ("-c", BARE)}
    for turn in range(ROUNDS):
        monkeypatch.setenv("WFSL_CACHE", str(tmp_path / f"empty cache {turn}"))
        turns.append([python(threads, *command, texts)[:2] for command in commands.values()])
    ours, theirs = costs = np.min(turns, axis=0)
    tables[f"a cold start: {count:,} texts, threads={threads}"] = [
        f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU"
        for name, (wall, cpu) in zip(commands, costs, strict=True)
    ]
    assert ours[1] <= MOST_RATIO * theirs[1]  # Wall times differ by the load and the hub's delay.
