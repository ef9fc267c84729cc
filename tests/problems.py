"""Random episodes, and every public op beside its twin."""

import torch

import wfsl_ext
import wfsl_ext.ops
from wfsl_ext._runtime.registration import OPS as REGISTERED
from wfsl_ext._runtime.self_check import TinyEpisodes
from wfsl_ext.reference.ball_bound import ball_bound
from wfsl_ext.reference.bound import bound
from wfsl_ext.reference.distances import distances
from wfsl_ext.reference.log_probabilities import log_probabilities
from wfsl_ext.reference.paper_bound import paper_bound
from wfsl_ext.reference.prototypes import prototypes
from wfsl_ext.reference.radii import radii

METRICS = ("sqeuclidean", "euclidean", "manhattan", "cosine")


def episode(leading=(), ways=4, shots=3, queries=7, width=5, dtype=torch.float32, device="cpu"):
    """Queries and support, with classes far enough apart that bounds spread over (0, 1)."""
    means = torch.randn(*leading, ways, 1, width) * (0.4 + 3 / width**0.5)
    support = means + torch.randn(*leading, ways, shots, width)
    embeds = means[..., torch.arange(queries) % ways, 0, :] + torch.randn(*leading, queries, width)
    return embeds.to(device, dtype), support.to(device, dtype)


def _radii_fields(support):
    measured = wfsl_ext.radii(support)
    return measured.centers, measured.w1, measured.w2, measured.winf


def _joined(fields):
    return torch.cat([fields[0], torch.stack(fields[1:], -1)], -1)


def _sizes(support):
    """Positive radii that depend smoothly on the support."""
    return support[..., 0, 0].square() / 4 + 0.5


def _targets(embeds, protos):
    return torch.arange(embeds.shape[-2], device=embeds.device) % protos.shape[-2]


def _shots(protos, count):
    return torch.full(protos.shape[-2:-1], count, device=protos.device)


# Each takes (embeds, protos, support). The large support_radius keeps Eq. 26 off its pole.
OPS = {
    "prototypes": (lambda x, p, s: wfsl_ext.prototypes(s), lambda x, p, s: prototypes(s)),
    "radii": (lambda x, p, s: _joined(_radii_fields(s)), lambda x, p, s: _joined(radii(s))),
    **{
        metric: (
            lambda x, p, s, metric=metric: wfsl_ext.distances(x, p, metric),
            lambda x, p, s, metric=metric: distances(x, p, metric),
        )
        for metric in METRICS
    },
    "log_probabilities": (
        lambda x, p, s: wfsl_ext.log_probabilities(x, p),
        lambda x, p, s: log_probabilities(x, p),
    ),
    "bound": (lambda x, p, s: wfsl_ext.bound(x, p, wfsl_ext.radii(s)), bound),
    "bound_targets": (
        lambda x, p, s: wfsl_ext.bound(x, p, wfsl_ext.radii(s), shots=7, targets=_targets(x, p)),
        lambda x, p, s: bound(x, p, s, shots=_shots(p, 7), targets=_targets(x, p)),
    ),
    "ball_bound": (
        lambda x, p, s: wfsl_ext.bound(x, p, _sizes(s)),
        lambda x, p, s: ball_bound(x, p, _sizes(s)),
    ),
    "ball_bound_targets": (
        lambda x, p, s: wfsl_ext.bound(x, p, _sizes(s), shots=3, targets=_targets(x, p)),
        lambda x, p, s: ball_bound(x, p, _sizes(s), _shots(p, 3), _targets(x, p)),
    ),
    **{
        name: (
            lambda x, p, s, centered=centered: wfsl_ext.paper.bound(
                x, p, _sizes(s), support_radius=2e3 * x.shape[-1], dim=3, centered=centered
            ),
            lambda x, p, s, centered=centered: paper_bound(
                x, p, _sizes(s), None, 2e3 * x.shape[-1], 3, centered
            ),
        )
        for name, centered in [("paper", False), ("paper_centered", True)]
    },
}
QUERY_OPS = [name for name in OPS if name not in ("prototypes", "radii")]


def assert_matches_twin(name, embeds, protos, support):
    ours, twin = OPS[name]
    found = ours(embeds, protos, support)
    expected = twin(*(tensor.cpu().double() for tensor in (embeds, protos, support)))
    double = support.dtype == torch.float64
    assert found.dtype == (torch.float64 if double else torch.float32)
    assert found.device == embeds.device
    # A float32 bound is lowered by its rounding allowance, and scores subtract large distances.
    rtol, atol = (1e-9, 1e-10) if double else (2e-5, 2e-6)
    if not double and "bound" in name:
        atol = 5e-4
    if not double and name == "log_probabilities":
        atol = 1e-5 * embeds.shape[-1]
    torch.testing.assert_close(found.cpu().double(), expected, rtol=rtol, atol=atol)


# Every case that an op declares, by the op's name and its own.
CASES = [f"{name} {case}" for name, op in REGISTERED.items() for case in op.samples(TinyEpisodes())]


def declared_case(case, device="cpu", requires_grad=False):
    """The op, and its arguments as `torch.ops.wfsl_ext` takes them."""
    name, _, own_name = case.partition(" ")
    op = REGISTERED[name]

    def prepared(value):
        if not isinstance(value, torch.Tensor):
            return list(value) if isinstance(value, tuple) else value
        is_leaf = requires_grad and op.backward is not None and value.is_floating_point()
        return value.to(device, copy=True).requires_grad_(is_leaf)

    return op, (*map(prepared, op.samples(TinyEpisodes())[own_name]), *[False] * op.has_strict)
