"""Less validation, smaller pictures, bfloat16, the dry run, and progress in a log."""

import json
import re
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import image_files as files
from wfsl_ext import InputError, progress, protonet
from wfsl_ext.protonet import estimate, trainer
from wfsl_ext.protonet.splits import shortened

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    files.split_folders(root, files.pictures_of(8))
    return protonet.open_dataset("folder", root, size=48)


@pytest.fixture
def train(data, wfsl, tmp_path):
    usual = "--dataset", "folder", "--data", data.root, "--size", 48, "--device", "cpu"
    return lambda *options: wfsl("train", *usual, "--out", tmp_path / "run", *options)


class Watched(nn.Conv2d):
    """Keeps the shape and the type of each output, apart for training and for validation."""

    def __init__(self):
        super().__init__(3, 2, 4, 4)
        self.seen = {True: [], False: []}

    def forward(self, images):
        features = super().forward(images)
        self.seen[self.training].append((len(images), images.shape[-1], features.dtype))
        return features


def watch(data, folder, **changes):
    network = Watched()
    protonet.train(data, network, folder, protonet.recipe_for(data, **changes), device="cpu")
    return network.seen[True], network.seen[False]


def test_without_validation_the_last_weights_are_kept(data, tmp_path):
    files.split_folders(tmp_path / "data", {"train": files.pictures_of(8)["train"]})
    alone = protonet.open_dataset("folder", tmp_path / "data", size=16)
    runs = []
    for found, every in (alone, 0), (protonet.open_dataset("folder", data.root, size=16), 5):
        recipe = protonet.recipe_for(found, episodes=5, validate_every=every)
        runs.append(protonet.train(found, "conv4", tmp_path / f"{every}", recipe, device="cpu"))
    record = protonet.load_run(tmp_path / "0").record
    assert (record.protocol.val, record.best.episodes, record.best.accuracy) == (None, 5, None)
    assert record.weights_sha256 == runs[1].record.weights_sha256


def test_a_run_without_validation_says_so_and_embeds(train, data, wfsl, tmp_path):
    assert "episode 2, with no validation" in train("--episodes", 2, "--validate-every", 0)[1]
    for split in ("val", "test"):
        where = "--split", split, "--out", tmp_path / f"{split}.npz"
        assert wfsl("embed", tmp_path / "run", "--data", data.root, *where)[0] == 0


def test_shortened_validation_embeds_only_so_many_pictures(data, tmp_path):
    _, validated = watch(data, tmp_path, episodes=1, validation_pictures=3)
    assert sum(count for count, *_ in validated) == 3 * len(data.split("val").classes)
    with pytest.raises(InputError, match="must be more than the 3 shots"):
        watch(data, tmp_path, shots=3, validation_pictures=3)


@pytest.mark.parametrize("pictures", [2, 3, 1000])
def test_a_shortened_split_keeps_each_picture_in_its_class(pictures, tmp_path):
    files.omniglot_zips(tmp_path, files.omniglot_files())
    split = protonet.open_dataset("omniglot", tmp_path).split("val")
    fewer = shortened(split, pictures)
    every, kept = (s.batch(np.arange(len(s))).flatten(1) for s in (split, fewer))
    rows = torch.cdist(kept, every).argmin(-1).numpy()
    assert len(set(rows)) == len(rows) == min(len(split), pictures * len(split.classes))
    assert (split.labels[rows] == fewer.labels).all()


def test_pictures_grow_to_full_size_and_are_validated_there(data, tmp_path):
    trained, validated = watch(data, tmp_path, episodes=20, start_size=0.3, validate_every=1)
    sizes = [size for _, size, _ in trained]
    assert (sizes, set(sizes)) == (sorted(sizes), {16, 32, 48})
    assert {size for _, size, _ in validated} == {48}


def test_only_a_built_in_backbone_gets_small_pictures_unasked(data, tmp_path):
    large = protonet.open_dataset("folder", data.root, size=64)
    assert protonet.recipe_for(large, backbone="conv4").size_at(0, 64) == 16
    assert protonet.recipe_for(large, "paper", backbone="conv4").size_at(0, 64) == 64
    of_one_size = nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2))
    recipe = protonet.recipe_for(large, episodes=5)
    assert protonet.train(large, of_one_size, tmp_path, recipe).record.best.episodes == 5


@pytest.mark.parametrize("size", [4, 16, 28, 32, 84, 224])
@pytest.mark.parametrize("episodes", [1, 2, 7, 1000])
def test_every_run_ends_at_full_size(size, episodes):
    recipe = protonet.Recipe(episodes=episodes, start_size=0.01)
    sizes = [recipe.size_at(episode, size) for episode in range(episodes)]
    assert (sizes, sizes[-1]) == (sorted(sizes), size)
    assert sizes[0] >= min(size, 16)


def test_bfloat16_is_for_the_training_passes_alone(data, tmp_path):
    trained, validated = watch(data, tmp_path, episodes=2, precision="bfloat16")
    assert {dtype for *_, dtype in trained} == {torch.bfloat16}
    assert {dtype for *_, dtype in validated} == {torch.float32}
    assert protonet.load_run(tmp_path, Watched()).model.weight.dtype == torch.float32


@pytest.fixture
def compile_with(monkeypatch):
    """Sets the backend of `torch.compile`. The real one would take a minute."""
    torch.compiler.reset()
    real = torch.compile
    yield lambda backend: monkeypatch.setattr(torch, "compile", partial(real, backend=backend))
    torch.compiler.reset()


def test_every_size_is_compiled_and_trains_alike(data, tmp_path, compile_with):
    graphs = []
    compile_with(lambda graph, _: graphs.append(graph) or graph)
    recipe = protonet.recipe_for(data, episodes=10, start_size=0.3)
    plain = protonet.train(data, "conv4", tmp_path / "plain", recipe, device="cpu").record
    with torch._dynamo.config.patch(cache_size_limit=1):
        compiled = protonet.train(
            data, "conv4", tmp_path, recipe, device="cpu", compile=True
        ).record
    assert (len(graphs), compiled.weights_sha256) == (3, plain.weights_sha256)


def test_a_compiler_that_fails_gets_one_message(train, compile_with):
    def backend(*_):
        raise OSError("no compiler")

    compile_with(backend)
    status, _, message = train("--episodes", 1, "--compile")
    assert (status, message.count("\n"), "leave out --compile" in message) == (2, 1, True)


def test_a_log_gets_lines_with_the_time_left(train, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    notes = train("--episodes", 3)[2]
    assert re.search(r"^Training: 2 of 3, \d+ s left at this pace, loss [\d.]+$", notes, re.M)


def test_the_time_left_allows_for_pictures_that_grow(data, tmp_path, monkeypatch, capsys):
    network = Watched()

    def clock():  # A step on 16 pixels takes a second.
        return sum((size / 16) ** 2 for _, size, _ in network.seen[True])

    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock))
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    recipe = protonet.recipe_for(data, episodes=10, start_size=0.3)
    protonet.train(data, network, tmp_path, recipe, progress=progress.Progress(shown=True))
    steps = [(size // 16) ** 2 for _, size, _ in network.seen[True]]
    left = re.findall(r"(\d+) s left", capsys.readouterr().err)
    assert set(steps) == {1, 4, 9}
    assert list(map(int, left)) == [sum(steps[done:]) for done in range(1, 11)]


def test_a_bar_counts_episodes(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    recipe = protonet.recipe_for(data, episodes=3, start_size=0.3)
    protonet.train(data, Watched(), tmp_path, recipe, progress=progress.Progress(shown=True))
    shown = capsys.readouterr().err
    assert ("3 of 3" in shown, "━" in shown) == (True, True)


def test_a_subclass_of_progress_may_give_its_own_tasks(data, tmp_path):
    amounts = []

    class Counting(progress.Progress):
        @contextmanager
        def task(self, name, total, *, done=0, in_bytes=False):
            yield SimpleNamespace(advance=lambda amount, detail="": amounts.append(amount))

    recipe = protonet.recipe_for(data, episodes=3)
    protonet.train(data, Watched(), tmp_path, recipe, device="cpu", progress=Counting())
    assert amounts == [1, 1, 1]


@pytest.fixture
def steady(monkeypatch):
    """Each timed piece of work takes a second."""

    def pace_of(work, _device):
        work()
        return estimate.Pace(0, 1)

    monkeypatch.setattr(estimate, "pace_of", pace_of)


def test_a_dry_run_counts_what_is_left_and_writes_nothing(train, steady, tmp_path, monkeypatch):
    options = "--episodes", 10, "--validate-every", 4, "--start-size", 0.3

    def plan():
        found = json.loads(train(*options, "--dry-run", "--json")[1])
        return [found[key] for key in ("episodes", "training_seconds", "validations")]

    def save_and_stop(self, save=trainer.Trainer._save):
        save(self)
        raise KeyboardInterrupt

    assert plan() == [10, 10, 3]
    assert not (tmp_path / "run").exists()
    with monkeypatch.context() as patch:
        patch.setattr(trainer.Trainer, "_save", save_and_stop)
        train(*options)
    checkpoint = (tmp_path / "run" / "checkpoint.safetensors").read_bytes()
    assert plan() == [6, 6, 2]
    assert (tmp_path / "run" / "checkpoint.safetensors").read_bytes() == checkpoint
    train(*options)
    assert plan() == [0, 0, 0]
    status, _, message = train("--episodes", 11, "--dry-run")
    assert (status, "holds a finished run" in message) == (2, True)


@pytest.mark.parametrize("out", ["run", "run/below"])
def test_a_dry_run_refuses_a_file_for_its_folder(out, train, tmp_path):
    (tmp_path / "run").touch()
    assert "run: is a file, and a run needs" in train("--dry-run", "--out", tmp_path / out)[2]


def test_a_dry_run_divides_the_episodes_among_the_ranks(train, steady, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    plan = train("--episodes", 4000, "--validate-every", 0, "--dry-run")[1]
    assert "4,000 of 4,000, in 17 min" in plan
    assert "About 17 min in all" in plan


def test_a_pace_leaves_out_the_first_call_and_one_slow_sample(monkeypatch):
    clock, durations = [0.0], iter([9.0, 2.0, 2.0, 7.0, 2.0])
    monkeypatch.setattr(estimate.time, "perf_counter", lambda: clock[0])

    def work():
        clock[0] += next(durations)

    assert estimate.pace_of(work, CPU) == (7.0, 2.0)
