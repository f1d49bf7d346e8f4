import numpy as np
import pytest

from sigfactor.factors.risk.jacobi import principal_axes


@pytest.mark.parametrize(("count", "size", "smallest"), [(3, 2, 1.0), (30, 9, 1e-8), (50, 45, 1e-3)])
def test_the_axes_are_those_that_lapack_finds(count, size, smallest):
    returns = np.random.default_rng(0).normal(size=(count, 4 * size, size)) * np.geomspace(1, smallest, size) ** 0.5
    covariances = returns.mT @ returns
    axes = principal_axes(np.linalg.cholesky(covariances))
    lengths = np.linalg.norm(axes, axis=1)
    order = lengths.argsort()
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    np.testing.assert_allclose(np.sort(lengths) ** 2, eigenvalues, rtol=1e-7)
    directions = np.take_along_axis(axes / lengths[:, None], order[:, None], axis=2)
    np.testing.assert_allclose(np.abs(directions), np.abs(eigenvectors), atol=1e-7)


def test_equal_eigenvalues_need_no_rotation():
    np.testing.assert_array_equal(principal_axes(np.eye(4)[None]), np.eye(4)[None])
