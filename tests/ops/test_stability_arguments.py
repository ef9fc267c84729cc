"""What `stability` accepts and refuses, and how it lives with torch and with Ctrl-C."""

import pickle
import signal

import numpy as np
import pytest
import torch

import wfsl_ext
from problems import episode
from test_stability import by_twin
from wfsl_ext import InputError

pytestmark = pytest.mark.slow

both_methods = pytest.mark.parametrize("points", [4, 20], ids=["exact", "sampled"])


def enclose(embeds, support, **options):
    radii = wfsl_ext.radii(support)
    return wfsl_ext.stability(embeds, radii.centers, radii, **{"shots": 4, "draws": 200, **options})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"draws": 0}, InputError, "draws must be at least 1"),
        ({"draws": 1.5}, TypeError, "draws must be an integer"),
        ({"risk": 0}, InputError, "risk must be above 0"),
        ({"risk": 0.95}, InputError, "at most 0.5"),
        ({"risk": float("nan")}, InputError, "risk must be above 0"),
        ({"risk": "small"}, TypeError, "risk must be one number"),
        ({"seed": None}, TypeError, "seed must be an integer"),
        ({"shots": 0}, InputError, "shots must be at least 1"),
        ({"shots": [1, 2, -3, 4]}, InputError, r"shots must be at least 1, got -3 at \[2\]"),
        ({"shots": [1, 2]}, InputError, "one value for each class"),
        ({"shots": 65_537}, InputError, "shots must be at most 65,536"),
        ({"shots": [1, 1, 1, 2**62]}, InputError, "shots must be at most 65,536"),
        ({"targets": [0] * 6 + [4]}, InputError, "targets must be positions"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        enclose(*episode(), **options)


def test_a_tensor_of_radii_is_refused():
    embeds, support = episode()
    radii = wfsl_ext.radii(support)
    with pytest.raises(InputError, match=r"radii must be what wfsl_ext\.radii returned"):
        wfsl_ext.stability(embeds, radii.centers, radii.w2)
    with pytest.raises(InputError, match="does not hold them"):
        wfsl_ext.bound(embeds, radii.centers, radii.w2, tight=True)


@both_methods
@pytest.mark.filterwarnings("ignore::wfsl_ext.NoSpreadWarning")
def test_what_cannot_be_known(points, device):
    embeds, support = episode((3,), shots=points, device=device)
    support[1, 2], support[2, 0, 0, 0] = 0.7, torch.nan
    embeds[:, 0, 1], embeds[:, 1] = torch.inf, 1e30
    radii = wfsl_ext.radii(support)
    for found in (enclose(embeds, support), by_twin(embeds, radii.centers, radii, 4, draws=200)):
        ends = torch.stack(found[:3], -1)
        assert ends[:, 0].isnan().all()
        assert ends[2].isnan().all()
        assert ends[1, 1:].tolist() == [[0, 0.5, 1]] * 6
        assert ends[0, 1].tolist() == [0, 0.5, 1]
        torch.testing.assert_close(ends[0, 2:, 0], enclose(embeds[0, 2:], support[0]).lower)


def test_no_spread_warns():
    with pytest.warns(wfsl_ext.NoSpreadWarning, match="shots=1"):
        enclose(*episode(shots=1))


@both_methods
def test_any_array_type_and_stride(points, device):
    embeds, support = (array.half().to(device) for array in episode((2,), shots=points, width=6))
    expected = enclose(embeds.float(), support.float())
    assert expected.lower.dtype == torch.float32
    strided = embeds.mT.contiguous().mT, support.repeat_interleave(2, -1)[..., ::2]
    torch.testing.assert_close(enclose(*strided), expected, rtol=0, atol=1e-6)
    assert enclose(embeds[:, :0], support).upper.shape == (2, 0)
    assert enclose(embeds[:0], support[:0]).upper.shape == (0, 7)


@both_methods
def test_inputs_may_require_gradients(points):
    arrays = episode(shots=points)
    found = enclose(*(array.clone().requires_grad_() for array in arrays))
    for end in found[:3]:
        with pytest.raises(RuntimeError, match="no gradient"):
            end.sum().backward()
    torch.testing.assert_close(found, enclose(*arrays), rtol=0, atol=0)
    torch.testing.assert_close(pickle.loads(pickle.dumps(found)), found, rtol=0, atol=0)


def test_the_seed_alone_decides_the_draws():
    embeds, support = episode(shots=20)
    state = torch.get_rng_state()
    first, again, other = (
        enclose(embeds * 0, support, seed=seed).estimate for seed in (1, np.int8(1), 2**70 + 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@both_methods
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_compiles_into_one_graph(points, dynamic):
    def both(embeds, support):
        radii = wfsl_ext.radii(support)
        return enclose(embeds, support), wfsl_ext.bound(embeds, radii.centers, radii, tight=True)

    torch.compiler.reset()
    compiled = torch.compile(both, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for queries in (7, 10):
        arrays = episode((2,), shots=points, queries=queries)
        torch.testing.assert_close(compiled(*arrays), both(*arrays), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("episodes", [1, 10_000_000])
def test_an_interrupt_is_heard_inside_the_kernel(episodes):
    """Either call would take hours."""
    embeds, support = episode((1,), 2, 30, 1 if episodes > 1 else 2000)
    draws = 2**17 if episodes > 1 else 2**31 - 1
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            enclose(embeds.expand(episodes, -1, -1), support, draws=draws)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
