import contextlib
import os
import sys
from pathlib import Path

# Tests may run side by side, where idle threads that spin would take each other's cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
import torch

from wfsl_ext import _native

_AVAILABLE = {
    "emulated": hasattr(_native, "emulate_cuda"),
    "gpu": _native.CUDA and torch.cuda.is_available(),
}
CUDA_KERNELS = [
    pytest.param(name, marks=pytest.mark.cuda_kernels) for name in _AVAILABLE if _AVAILABLE[name]
]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """The op tests run with only torch, NumPy and pytest, but a few of them go on into SciPy."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name == "scipy":
            pytest.skip("needs SciPy")
        raise


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@contextlib.contextmanager
def running_on(kernels):
    """Selects a set of kernels, and gives the device whose tensors reach them."""
    before = _native.active_isa()
    if kernels == "emulated":
        _native.emulate_cuda(True)
    elif kernels != "gpu":
        _native.select_isa(kernels)
    try:
        yield torch.device("cuda" if kernels == "gpu" else "cpu")
    finally:
        _native.select_isa(before)
        if kernels == "emulated":
            _native.emulate_cuda(False)


@pytest.fixture(params=_native.available_isas() + CUDA_KERNELS)
def device(request):
    """Runs a test on each set of kernels that this build and machine have."""
    with running_on(request.param) as chosen:
        yield chosen


@pytest.fixture(params=CUDA_KERNELS or [None])
def cuda_kernels(request):
    """A context in which the CUDA kernels run, emulated or for real."""
    if request.param is None:
        pytest.skip("needs a GPU, or a build with WFSL_EMULATOR=ON")
    return lambda: running_on(request.param)


@pytest.fixture
def draws():
    """How many tasks a simulation of the classifier draws. The docs' figures take 1,000."""
    return int(os.environ.get("WFSL_DRAWS", 100))


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WFSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def wfsl(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status and both outputs."""
    from wfsl_ext.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wfsl", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def no_plots(monkeypatch):
    """The experiments' plots take most of a small grid's time."""
    for name in ("shots_plot", "spectrum_plot"):
        monkeypatch.setattr(f"wfsl_ext.experiments.plots.{name}", lambda _: b"")


@pytest.fixture
def word_counts(tmp_path, monkeypatch):
    """Every text model, on the hub or in a folder, counts words. Gives the texts that it embeds."""
    import stand_in_encoder

    return stand_in_encoder.install(tmp_path, monkeypatch)


@pytest.fixture
def pretrained(monkeypatch):
    """Real models, at the commit of their config.json. A mirror's `main` may name one it lacks."""
    if not os.environ.get("WFSL_MODELS"):
        pytest.skip("set WFSL_MODELS=1 to download and test pretrained models")
    from huggingface_hub import hf_hub_download

    from wfsl_ext.encoders import finding

    def at_its_commit(name, revision, progress, fetch=finding._fetch):
        commit = revision or Path(hf_hub_download(name, "config.json")).parent.name
        return fetch(name, commit, progress)

    monkeypatch.setattr(finding, "_fetch", at_its_commit)


@pytest.fixture(scope="session")
def public_data():
    def folder():
        if not os.environ.get("WFSL_DATA"):
            pytest.skip("set WFSL_DATA to the folder of public data")
        return Path(os.environ["WFSL_DATA"])

    return folder


@pytest.fixture(scope="session")
def pool_named(public_data):
    def load(name):
        if name == "digits":
            return pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
        with np.load(public_data() / "embeddings" / f"{name}.npz") as archive:
            return archive["embeddings"], archive["labels"]

    return load
