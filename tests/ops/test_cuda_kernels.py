"""The CUDA kernels against the CPU kernels, on shapes that leave partial warps and tiles."""

import numpy as np
import pytest
import torch

import wfsl_ext
from problems import METRICS, OPS, episode

# episodes, ways, shots, queries, width
SHAPES = [
    (5, 1, 2, 1, 1), (3, 5, 5, 75, 67), (3, 8, 6, 129, 31), (3, 9, 2, 33, 130), (2, 20, 5, 100, 64),
    (1, 24, 3, 41, 9), (2, 25, 7, 45, 33), (1, 131, 2, 70, 5), (1, 2, 3, 5, 1030),
    (1, 3, 70, 9, 75), (1, 2, 150, 9, 70), (2, 33, 5, 40, 8), (1, 187, 2, 40, 4), (3, 7, 5, 4, 12),
]  # fmt: skip


def on_both(cuda_kernels, function, *arrays):
    with cuda_kernels() as device:
        found = function(*(array.to(device) for array in arrays))
    return found, function(*arrays)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_values(name, shape, cuda_kernels):
    for dtype, tolerance in [(torch.float32, 1e-4), (torch.float64, 1e-11)]:
        embeds, support = episode(shape[:1], *shape[1:], dtype)
        found, expected = on_both(cuda_kernels, OPS[name][0], embeds, support.mean(-2), support)
        torch.testing.assert_close(found.cpu(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("n", "m", "p"), [(5, 15, 1), (7, 5, 40), (34, 34, 2)])
def test_transport_with_ties(n, m, p, cuda_kernels):
    a, b = (torch.randn(2, count, 3, dtype=torch.float64).round() for count in (n, m))
    found, expected = on_both(cuda_kernels, lambda *sets: wfsl_ext.wasserstein(*sets, p=p), a, b)
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES[1:9], ids=str)
def test_gradients(metric, shape, cuda_kernels):
    def gradients(embeds, protos, grad):
        leaves = embeds.clone().requires_grad_(), protos.clone().requires_grad_()
        return torch.autograd.grad(wfsl_ext.distances(*leaves, metric), leaves, grad)

    embeds, support = episode(shape[:1], *shape[1:])
    grad = torch.randn(shape[0], shape[3], shape[1])
    found, expected = on_both(cuda_kernels, gradients, embeds, support.mean(-2), grad)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, check_device=False)


@pytest.mark.parametrize(
    ("sizes", "width", "scale"),
    [
        ([256, 257], 3, 2.0**-90),
        ([3, 800, 1, 255, 7, 513], 20, 1.0),
        ([1, 1, 300], 150, 2.0**90),
        ([9, 2, 30, 1, 17], 20, 2.0**-90),
        ([9, 2, 30, 1, 17], 3, 1.0),
    ],
    ids=str,
)
def test_classes_of_any_size_have_their_float64_means_and_radii(sizes, width, scale, cuda_kernels):
    """Small classes share a warp, and large ones are cut into pieces."""
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    points = torch.randn(2, len(labels), width) ** 3 + 50 * labels[:, None]
    points[:, 0] += 1e4  # The mean is first taken about this point.
    order = torch.randperm(len(labels)) if len(sizes) > 2 else torch.arange(len(labels))
    with cuda_kernels() as device:
        support = (scale * points[:, order]).to(device)
        found, means = (
            wfsl_ext.radii(support, labels[order]),
            wfsl_ext.prototypes(support, labels[order]),
        )
    assert torch.equal(found.centers, means)
    for i, members in enumerate(points.double().split(sizes, 1)):
        offsets = members - members.mean(1, keepdim=True)
        squares = offsets.square().sum(-1)
        w1, w2, winf = (
            offsets.abs().sum(-1).mean(1),
            squares.mean(1).sqrt(),
            squares.amax(1).sqrt(),
        )
        error = (means[:, i].cpu() / scale - members.mean(1)).norm(dim=1)
        assert (error <= 2.0**-23 * (members.mean(1).norm(dim=1) + w2)).all()
        for ours, truth in [(found.w1, w1), (found.w2, w2), (found.winf, winf)]:
            torch.testing.assert_close(ours[:, i].cpu().double() / scale, truth, rtol=2e-5, atol=0)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("ways", [5, 40])
def test_the_layout_of_the_rows_changes_no_bit(name, ways, cuda_kernels):
    """Dense rows are copied asynchronously, and the others in three other ways."""
    with cuda_kernels() as device:
        embeds, support = (x.bfloat16() for x in episode((2,), ways, 3, 20, 40, device=device))
        protos = support.float().mean(-2)

        def unaligned(x):
            return torch.cat([x[..., :1], x], -1).float()[..., 1:]

        def strided(x):
            return x.float().repeat_interleave(2, -1)[..., ::2]

        expected = OPS[name][0](embeds.float(), protos, support.float())
        for layout in (unaligned, strided, torch.clone):
            # Where torch measures the radii, it must do so in float32.
            points = support.float() if name.startswith(("ball", "paper")) else layout(support)
            found = OPS[name][0](layout(embeds), protos, points)
            torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["ball_bound", "paper_centered"])
def test_a_table_of_distances_that_takes_several_batches(name, cuda_kernels):
    """The emulator's batches are small."""
    embeds, support = episode((2,), 70, 2, 150, 4, torch.float64)
    found, expected = on_both(cuda_kernels, OPS[name][0], embeds, support.mean(-2), support)
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("ways", [20, 45])
def test_a_bound_is_for_the_nearest_class_whatever_the_other_queries(ways, cuda_kernels):
    with cuda_kernels() as device:
        embeds, support = episode((), ways, 5, 50, 36, torch.float64, device=device)
        radii = wfsl_ext.radii(support)
        nearest = wfsl_ext.distances(embeds, radii.centers).argmin(-1)
        for sizes in (radii, radii.w2):
            together = wfsl_ext.bound(embeds, radii.centers, sizes)
            assert torch.equal(
                together, wfsl_ext.bound(embeds, radii.centers, sizes, targets=nearest)
            )
            assert torch.equal(together[7:9], wfsl_ext.bound(embeds[7:9], radii.centers, sizes))


@pytest.mark.parametrize("ways", [3, 40])
def test_unequal_classes_with_their_own_shots(ways, cuda_kernels):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(ways), rng.integers(2, 14, ways)))
    support = torch.randn(2, len(labels), 10) + 3 * torch.randn(ways, 10)[labels]

    def bounds(support, shots):
        radii = wfsl_ext.radii(support, labels)
        return wfsl_ext.bound(support[:, :50] + 0.3, radii.centers, radii, shots=shots)

    found, expected = on_both(cuda_kernels, bounds, support, torch.randint(1, 9, (2, ways)))
    assert expected.max() > 0.5
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "shots"),
    [
        ((2, 5, 5, 33, 9), 5),
        ((1, 35, 40, 7, 3), 1),
        ((2, 43, 3, 40, 6), 2),
        ((2, 3, 30, 70, 33), 5),
        ((1, 2, 150, 9, 7), 70),
    ],
    ids=["exact", "one shot", "many classes", "sampled", "many shots"],
)
def test_stability(shape, shots, cuda_kernels):
    def ends(embeds, support):
        radii = wfsl_ext.radii(support)
        return wfsl_ext.stability(embeds, radii.centers, radii, shots=shots, draws=300)[:3]

    episodes, ways, points, queries, width = shape
    embeds = 0.3 * torch.randn(episodes, queries, width, dtype=torch.float64)
    support = torch.randn(episodes, ways, points, width, dtype=torch.float64)
    found, expected = on_both(cuda_kernels, ends, embeds, support)
    assert 0.02 < expected[1].mean() < 0.98
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-9, check_device=False)


@pytest.mark.parametrize(("ways", "shots", "queries"), [(2, 1, 1), (5, 5, 15), (70, 6, 3)])
def test_a_seed_gives_the_same_episodes(ways, shots, queries, cuda_kernels):
    def confusion(pool):
        task = {"ways": ways, "shots": shots, "queries": queries, "episodes": 7, "seed": 5}
        return wfsl_ext.evaluate(pool, np.arange(len(pool)) % 71, **task).confusion

    np.testing.assert_array_equal(*on_both(cuda_kernels, confusion, torch.randn(1500, 37)))


@pytest.mark.parametrize("ways", [3, 150])
def test_bad_values_give_nan_and_no_spread_zero(ways, cuda_kernels):
    with cuda_kernels() as device:
        embeds, support = episode((3,), ways, queries=4, width=40, device=device)
        support[1, -1] = 0.7
        radii = wfsl_ext.radii(support)
        shots = torch.ones(3, ways, dtype=torch.int64, device=device)
        shots[2, -1] = 0
        for sizes in (radii, radii.w2):
            found = wfsl_ext.bound(
                embeds, radii.centers, sizes, shots=shots, targets=[0, -1, ways, 2**40]
            )
            assert found[:, 0].isnan().tolist() == [False, False, True]
            assert found[1, 0] == 0
            assert found[:, 1:].isnan().all()
        for function in (wfsl_ext.bound, wfsl_ext.paper.bound):
            assert function(embeds, radii.centers, -1 - radii.w2).isnan().all()
