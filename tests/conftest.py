import os
from pathlib import Path

import numpy as np
import pytest
import torch

from wfsl_ext import _native

BACKENDS = _native.available_isas()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=BACKENDS)
def device(request):
    """Runs a test on each set of kernels that this machine can run."""
    before = _native.active_isa()
    _native.select_isa(request.param)
    yield torch.device("cpu")
    _native.select_isa(before)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def pool_named():
    def load(name):
        if name == "digits":
            return pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
        if not os.environ.get("WFSL_DATA"):
            pytest.skip("set WFSL_DATA to the folder of public data")
        with np.load(Path(os.environ["WFSL_DATA"]) / "embeddings" / f"{name}.npz") as archive:
            return archive["embeddings"], archive["labels"]

    return load
