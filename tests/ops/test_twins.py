"""Kernels against their float64 twins, on every instruction set, shape, stride and type."""

import numpy as np
import pytest
import torch

import wfsl_ext
from problems import OPS, QUERY_OPS, assert_matches_twin, episode
from wfsl_ext._core.labels import group
from wfsl_ext.reference import chunks
from wfsl_ext.reference.bound import bound as bound_twin
from wfsl_ext.reference.radii import radii as radii_twin

every_op = pytest.mark.parametrize("name", OPS)
both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def check(name, embeds, support):
    assert_matches_twin(name, embeds, wfsl_ext.prototypes(support), support)


@every_op
@both_precisions
def test_awkward_widths(name, dtype, device):
    for width in [1, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 530, 1600]:
        check(name, *episode((2,), width=width, dtype=dtype, device=device))


@every_op
@both_precisions
def test_awkward_counts(name, dtype, device):
    for ways, shots, queries in [
        (1, 2, 1), (2, 4, 2), (3, 5, 8), (5, 6, 9), (6, 7, 16), (7, 11, 17), (9, 17, 31),
        (11, 18, 33), (20, 2, 129), (70, 3, 40), (2, 41, 300), (2, 300, 5), (2, 600, 5),
    ]:  # fmt: skip
        check(name, *episode((), ways, shots, queries, 19, dtype, device))


@pytest.mark.parametrize("name", ["bound", "bound_targets"])
@pytest.mark.parametrize(("ways", "shots", "width"), [(60, 12, 400), (2, 3000, 48), (2, 290, 500)])
def test_more_offsets_than_are_kept(name, ways, shots, width, device):
    check(name, *episode((2,), ways, shots, 150, width, device=device))


LAYOUTS = {
    "transposed": lambda t: t.mT.contiguous().mT,
    "every other": lambda t: t.repeat_interleave(2, -1)[..., ::2],
    "inside a wider array": lambda t: torch.cat([t[..., :1], t, t], -1)[..., 1 : 1 + t.shape[-1]],
    "episodes innermost": lambda t: t.movedim(0, -1).contiguous().movedim(-1, 0),
    "one episode repeated": lambda t: t[:1].expand(t.shape),
}


@every_op
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(name, layout, device):
    for width in (5, 32):
        embeds, support = episode((2, 3), width=width, device=device)
        arrays = embeds, support.mean(-2), support
        assert_matches_twin(name, *map(LAYOUTS[layout], arrays))


@pytest.mark.parametrize("name", QUERY_OPS)
@pytest.mark.parametrize(
    ("of_queries", "of_support"), [((), (3,)), ((9,), ()), ((2, 1), (3,)), ((2, 1, 3), (2, 4, 1))]
)
def test_episodes_broadcast(name, of_queries, of_support, device):
    check(name, episode(of_queries, device=device)[0], episode(of_support, device=device)[1])


@every_op
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_accumulate_in_float32(name, dtype, device):
    for width in (7, 64):
        embeds, support = episode((2,), width=width, dtype=dtype, device=device)
        arrays = embeds, support.mean(-2), support
        if name.startswith(("ball", "paper")):  # Their radii, and allowances, follow the type.
            torch.testing.assert_close(*(f(*arrays) for f in OPS[name]), rtol=1e-4, atol=1e-5)
        else:
            assert_matches_twin(name, *arrays)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_finite_half_value_is_read_exactly(dtype, device):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).to(device)
    expected = torch.where(values.isfinite(), values.float(), torch.nan)
    found = wfsl_ext.prototypes(values.expand(1, 2, -1))[0]
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@both_precisions
def test_classes_of_unequal_size(dtype, device):
    labels = np.random.default_rng(0).permutation(np.repeat([42, -1, 7, 9, 8], [2, 19, 6, 2, 300]))
    support = torch.randn(2, len(labels), 21, dtype=dtype) + torch.tensor(labels % 5)[:, None]
    embeds = support[:, ::9] + 0.1
    grouping = group(labels, support)[1:]
    radii = wfsl_ext.radii(support.to(device), labels)
    assert radii.classes.tolist() == [-1, 7, 8, 9, 42]
    assert radii.counts.tolist() == [[19, 6, 300, 2, 2]] * 2
    assert torch.equal(radii.centers, wfsl_ext.prototypes(support.to(device), labels))
    fields = [field.cpu() for field in (radii.centers, radii.w1, radii.w2, radii.winf)]
    torch.testing.assert_close(fields, radii_twin(support, *grouping))
    torch.testing.assert_close(
        wfsl_ext.bound(embeds.to(device), radii.centers, radii).cpu(),
        bound_twin(embeds, fields[0], support, *grouping),
    )


@every_op
@pytest.mark.parametrize("leading", [(), (3,), (40,)])
def test_threads_do_not_change_a_bit(name, leading, set_threads):
    embeds, support = episode(leading, 23, 9, 101, 500)
    results = []
    for count in (1, 2, 5):
        set_threads(count)
        results.append(OPS[name][0](embeds, support[..., 0, :], support))
    assert all(torch.equal(results[0], result) for result in results)


@pytest.mark.parametrize("name", QUERY_OPS)
def test_a_query_does_not_depend_on_its_batch(name, device):
    embeds, support = episode(queries=40, width=37, device=device)
    together = OPS[name][0](embeds, support.mean(-2), support)
    for q in (0, 12, 36):
        assert torch.equal(
            OPS[name][0](embeds[q : q + 1], support.mean(-2), support)[0], together[q]
        )


@pytest.mark.parametrize("name", QUERY_OPS)
def test_twins_work_in_chunks(name, monkeypatch):
    monkeypatch.setattr(chunks, "MOST_ELEMENTS", 130)
    check(name, *episode((2,), dtype=torch.float64))


@every_op
@pytest.mark.parametrize(("leading", "queries"), [((2,), 0), ((0,), 3)])
def test_empty_input_gives_an_empty_result(name, leading, queries, device):
    check(name, *episode(leading, queries=queries, device=device))


@every_op
@pytest.mark.parametrize("position", [0, 1, 2], ids=["embeds", "protos", "support"])
def test_nan_in_gives_nan_out(name, position, device):
    embeds, support = episode((2,), device=device)
    arrays = [embeds, support.mean(-2), support]
    arrays[position][1, 2].view(-1)[0] = torch.nan
    found, expected = (function(*arrays) for function in OPS[name])
    assert torch.equal(found.isnan(), expected.isnan())
    assert not found[0].isnan().any()
    if "bound" in name or "paper" in name:
        assert found[1, 2].isnan() if position == 0 else found[1].isnan().all()
