"""Principal components, against scikit-learn's."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from wfsl_ext import InputError
from wfsl_ext.protonet import fit_projection
from wfsl_ext.protonet.projection import fit_batches


@pytest.mark.parametrize("offset", [0, 1e6])
def test_it_agrees_with_scikit_learn(offset):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(9000, 12)) @ rng.normal(size=(12, 12)) + offset
    found, expected = fit_projection(points), PCA(svd_solver="full").fit(points)
    assert found.eigenvalues.numpy() == pytest.approx(expected.explained_variance_, rel=1e-7)
    assert found.components_for(0.9) == PCA(0.9, svd_solver="full").fit(points).n_components_

    # The paper zeroes the other components, and stays in the whole space.
    zeroed = (points[:50] - expected.mean_) @ expected.components_[:5].T @ expected.components_[:5]
    assert pdist(found(points[:50], 5)) == pytest.approx(pdist(zeroed), rel=1e-6)
    assert pdist(found(points[:50])) == pytest.approx(pdist(points[:50]), rel=1e-6)


def test_the_intrinsic_dimension_of_a_linear_subspace():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(40, 7)))[0]
    points = rng.normal(size=(500, 7)) @ basis.T + rng.normal(0, 0.01, (500, 40))
    assert fit_projection(points).intrinsic_dimension() == 7


def test_gradients_are_right_or_refused():
    points = torch.randn(9, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: fit_projection(x).mean, points)
    assert torch.autograd.gradcheck(lambda x: fit_projection(x).eigenvalues, points)
    assert torch.autograd.gradcheck(fit_projection(points.detach()), points)
    flat = fit_projection(points * torch.tensor([1, 0, 0]))
    assert torch.autograd.grad(flat.eigenvalues.sum(), points)[0].isfinite().all()
    projected = fit_projection(points)(points)
    with pytest.raises(RuntimeError, match=r"Use fit_projection\(embeddings.detach"):
        projected.square().sum().backward()


def test_bad_input_is_named():
    points = np.ones((5000, 2))
    with pytest.raises(InputError, match="must have width 2"):
        fit_projection(points)(np.ones((3, 4)))
    with pytest.raises(InputError, match="two embeddings or more"):
        fit_projection(points[:1])
    points[4500, 1] = np.nan
    with pytest.raises(InputError, match="row 4500"):
        fit_projection(points)
    with pytest.raises(InputError, match=r"starts at row 4000 has a NaN .* in row 500"):
        fit_batches(torch.from_numpy(points).split(1000))
