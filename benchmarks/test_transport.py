"""Times `wasserstein` beside loops over SciPy's and POT's solvers, with costs made in one batch."""

import functools

import numpy as np
import ot
import pytest
import torch
from ot.lp.emd_wrap import emd_c
from scipy.optimize import linear_sum_assignment

import wfsl_ext
from timing import in_turns, seconds_of

PROBLEMS = 1000
# The sizes of the two sets, their width, and the least speed-up that is wanted.
SHAPES = {"5x5": (5, 5, 64, 10), "5x15": (5, 15, 64, 10), "25x25": (25, 25, 640, 2)}
SHAPES |= {"128x128": (128, 128, 64, 1)}
# A loop's time is in proportion to its problems, so a few of them show which one is the fastest.
TRIAL_PROBLEMS = 50
CPU = torch.device("cpu")


def by_product(a, b):
    squares = torch.linalg.vector_norm(a, dim=-1).square_()[:, :, None]
    squares = squares + torch.linalg.vector_norm(b, dim=-1).square_()[:, None]
    return squares.baddbmm_(a, b.mT, alpha=-2).clamp_(min=0).sqrt_()


def by_differences(a, b):
    return (a[:, :, None] - b[:, None]).abs().sum(-1)


def cost_makers(ground_cost, compiled):
    if ground_cost == "euclidean":
        return {"cdist": torch.cdist, "product": by_product}
    return {"cdist": functools.partial(torch.cdist, p=1), "compile": compiled(by_differences)}


def scipy_loop(costs):
    """Each point of the smaller set is repeated, which makes the problem an assignment."""
    copies = costs.shape[2] // costs.shape[1]
    square = costs.repeat(copies, 1) if copies > 1 else costs
    columns = np.array([linear_sum_assignment(table)[1] for table in square])
    return np.take_along_axis(square, columns[:, :, None], 2).mean((1, 2))


def pot_loop(costs):
    """The solver behind `ot.emd2`, without the checks that take most of that function's time."""
    masses = [np.full(count, 1 / count) for count in costs.shape[1:]]
    return np.array([emd_c(*masses, table, 10**9, 1)[1] for table in costs])


def fastest(contenders, *arguments):
    def least_seconds(name):
        call = functools.partial(contenders[name], *arguments)
        call()
        return min(seconds_of(call, CPU) for _ in range(2))

    return min(contenders, key=least_seconds)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("ground_cost", "dtype"),
    [
        ("euclidean", "float32"),
        pytest.param("manhattan", "float32", marks=pytest.mark.full),
        pytest.param("euclidean", "float64", marks=pytest.mark.full),
        pytest.param("manhattan", "float64", marks=pytest.mark.full),
    ],
)
def test_wasserstein(ground_cost, dtype, shape, threads, compiled, tables, device):
    n, m, width, target = SHAPES[shape]
    generator = torch.Generator().manual_seed(0)
    a, b = (
        torch.randn(PROBLEMS, count, width, generator=generator, dtype=getattr(torch, dtype))
        for count in (n, m)
    )
    a, b = a.to(device), b.to(device)
    makers, loops = cost_makers(ground_cost, compiled), {"SciPy": scipy_loop, "POT": pot_loop}
    maker = fastest({name: lambda f=f: f(a, b).cpu() for name, f in makers.items()})

    def costs():
        return makers[maker](a, b).double().numpy(force=True)

    loop = fastest(loops, costs()[: TRIAL_PROBLEMS if n * m > 1000 else None])

    def theirs():
        return loops[loop](costs())

    def ours():
        return wfsl_ext.wasserstein(a, b, ground_cost=ground_cost)

    np.testing.assert_allclose(ours().cpu(), theirs(), rtol=1e-9 if dtype == "float64" else 1e-5)
    their_seconds, our_seconds = in_turns([theirs, ours], device)
    speed_up, to_micros = their_seconds / our_seconds, 1e6 / PROBLEMS
    tables.setdefault("wasserstein, in microseconds for each problem", []).append(
        f"{shape:<9}{ground_cost} {dtype} threads={threads}: {our_seconds * to_micros:.3g} against "
        f"{their_seconds * to_micros:.3g} ({maker}, {loop}), {speed_up:.2f}x, target {target}x: "
        + ("met" if speed_up >= target else "MISSED")
    )


@pytest.mark.parametrize(("n", "m"), [(127, 128), (50_000, 50_001)])
def test_on_a_line(n, m, threads, tables):
    a, b = torch.randn(n + m, 1, dtype=torch.float64).split([n, m])
    x, y = a.flatten().numpy(), b.flatten().numpy()
    solvers = {
        "wasserstein_1d": lambda: ot.wasserstein_1d(x, y),
        "emd2_1d": lambda: ot.emd2_1d(x, y, metric="cityblock"),
    }
    solver, ours = fastest(solvers), functools.partial(wfsl_ext.wasserstein, a, b)
    assert ours().item() == pytest.approx(solvers[solver](), rel=1e-8)
    their_seconds, our_seconds = in_turns([solvers[solver], ours], CPU)
    speed_up = their_seconds / our_seconds
    tables.setdefault("wasserstein on a line, in microseconds", []).append(
        f"{n}x{m} threads={threads}: {our_seconds * 1e6:,.0f} against {their_seconds * 1e6:,.0f} "
        f"(POT's {solver}), {speed_up:.2f}x, target 1x: " + ("met" if speed_up >= 1 else "MISSED")
    )
