"""What the ops accept, and how they refuse the rest."""

import numpy as np
import pytest
import torch

import wfsl_ext
from wfsl_ext import InputError, NoSpreadWarning, bound, distances, paper, prototypes, radii

X, S = torch.ones(6, 2), torch.arange(24.0).view(3, 4, 2)
P, R = S.mean(1), torch.ones(3)

MISTAKES = [
    (lambda: prototypes(X), InputError, "support must have shape"),
    (lambda: prototypes(S[:, :0]), InputError, "support must have shape"),
    (lambda: prototypes(X[:0], []), InputError, "support must have shape"),
    (lambda: prototypes(None), TypeError, "support must hold real numbers, got NoneType"),
    (lambda: prototypes([[[1], [1, 2]]]), InputError, "support is not a rectangular"),
    (lambda: prototypes(S.cfloat()), TypeError, "support must hold real"),
    (lambda: prototypes(S.to_sparse()), TypeError, "support must be a dense"),
    (lambda: radii(X, [0, 1]), InputError, "labels has 2 entries, but support has 6"),
    (lambda: radii(X, [[0, 1]] * 3), InputError, "labels must be a flat"),
    (lambda: radii(X, [0, 0, 1, 1, np.nan, 1]), InputError, "labels has no value at row 4"),
    (lambda: radii(X, ["a", None, "a", "b", "b", "b"]), InputError, "labels has no value at row 1"),
    (lambda: radii(X, ["1", "1", 1, 1, 2, 2]), InputError, "labels mixes text with 1, at row 2"),
    (lambda: radii(X, np.array([1, "a"] * 3, object)), InputError, "labels must be of one kind"),
    (lambda: distances(X[0], P), InputError, "embeds must have shape"),
    (lambda: distances(X, P[:0]), InputError, "protos must have shape"),
    (lambda: distances(X, P.T), InputError, "embeds has width 2, but protos has width 3"),
    (lambda: distances(X.expand(2, 6, 2), S), InputError, "leading dimensions of protos"),
    (lambda: distances(X, P, "l2"), InputError, "metric must be one of"),
    (lambda: distances(X, P.to("meta")), InputError, "protos is on meta"),
    (lambda: distances(X, [["a", "b"]]), TypeError, "protos must hold real numbers"),
    (lambda: bound(X, P, R[:2]), InputError, r"radii must have shape \[..., 3\]"),
    (lambda: bound(X, P, 1.0), InputError, "radii must have shape"),
    (lambda: bound(X, P, radii(S[:2])), InputError, "radii describes 2 classes"),
    (lambda: bound(X, P, [1, -2, 1]), InputError, r"radii must not be negative, got -2 at \[1\]"),
    (lambda: bound(X, P, R, shots=0), InputError, "shots must be at least 1"),
    (lambda: bound(X, P, R, shots=2**70), InputError, "shots must be below"),
    (lambda: bound(X, P, R, shots=2.5), TypeError, "shots must be an integer"),
    (lambda: bound(X, P, R, shots=True), TypeError, "shots must be an integer"),
    (lambda: bound(X, P, R, shots=[1, 2]), InputError, "shots must have shape"),
    (lambda: bound(X, P, R, shots=[1, 0, 1]), InputError, "shots must be at least 1"),
    (lambda: bound(X, P, radii(S), shots=[1, -1, 1]), InputError, "shots must be at least 1"),
    (lambda: bound(X, P, R, targets=[0]), InputError, "targets must have shape"),
    (lambda: bound(X, P, R, targets=[0.0] * 6), TypeError, "targets must hold integers"),
    (lambda: bound(X, P, R, targets=["a"] * 6), TypeError, "targets must hold"),
    (lambda: bound(X, P, R, targets=[0] * 5 + [3]), InputError, r"targets .* got 3 at \[5\]"),
    (lambda: bound(X, P, radii(S), targets=[-1] * 6), InputError, "targets must be positions"),
    (lambda: paper.bound(X, P, -R), InputError, "radii must not be negative"),
    (lambda: paper.bound(X, P, R, dim=0), InputError, "dim must be at least 1"),
    (lambda: paper.bound(X, P, R, support_radius=-1), InputError, "support_radius must be"),
    (lambda: paper.bound(X, P, R, support_radius=R), TypeError, "support_radius must be"),
    (lambda: paper.bound(X, P, R, centered="no"), TypeError, "centered must be"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (lambda a: a, torch.float64),
        (lambda a: a.tolist(), torch.float64),
        (lambda a: a.astype(np.float16), torch.float32),
        (lambda a: a.astype(np.uint16), torch.float32),
        (lambda a: torch.from_numpy(a).long(), torch.float64),
        (lambda a: a.astype(">f4"), torch.float32),
        (lambda a: a[::-1].copy()[::-1], torch.float64),
        (read_only, torch.float64),
    ],
)
def test_arrays_lists_and_integers_are_accepted(convert, dtype):
    found = prototypes(convert(S.double().numpy()))
    assert found.dtype == dtype
    assert found.tolist() == P.tolist()


def test_mixed_types_promote():
    assert bound(X, P, [1.0, 1.0, 1.0]).dtype == torch.float32
    assert distances(X.half(), P.double()).dtype == torch.float64
    assert distances(torch.tensor([[2**40 + 1]]), np.array([[2**40]])).item() == 1


@pytest.mark.parametrize("form", ["one point", "equal points", "zero radius"])
def test_no_spread_gives_zero_and_says_what_to_do(form):
    support = torch.stack([S, S]) * 0.1
    support[1, 2] = 0.7
    sizes = {
        "one point": radii(support[:, :, :1]),
        "equal points": radii(support),
        "zero radius": radii(support).w2,
    }[form]
    protos = prototypes(support)
    with pytest.warns(NoSpreadWarning, match="more points, and pass shots=1") as caught:
        found = bound(protos, protos, sizes)
    assert caught[0].filename == __file__
    assert found[1].tolist() == [0, 0, 0]
    assert form == "one point" or (found[0] > 0).all()


def test_one_class_has_no_rival():
    assert bound(X, P[:1], radii(S[:1])).tolist() == [1] * 6


def test_an_infinite_radius_gives_zero():
    assert bound(P, P, [1, np.inf, 1]).tolist() == [0, 0, 0]


def test_build_info():
    info = wfsl_ext.build_info()
    assert info["cpu_isa"] in info["cpu_isas"]
    assert isinstance(info["cuda"], bool)
