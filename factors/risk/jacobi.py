"""The eigenvalues and eigenvectors of many small matrices at once, by the one-sided Jacobi method.

LAPACK takes them one at a time, and at this size leaves most of the processor idle. Here each lane of a vector has a
matrix of its own.
"""

import numpy as np

from sigfactor.factors.cross_section import Matrix
from sigfactor.factors.lanes import aligned, anywhere, choose, load, multiply_add, repeat, root, store
from sigfactor.runtime.compiled import compiled

_LANES = 24
_MOST_SWEEPS = 30
_LAST_COSINE = 1e-6
"""A sweep that meets no larger cosine between two columns is the last. It leaves about the square of that."""
_TINY = 1e-300


def principal_axes(roots: Matrix) -> Matrix:
    """For each of some `roots`, the eigenvectors of ``root @ root.T``, each as long as its eigenvalue's square root.

    They are the columns of the result, in no order. It is quickest for Cholesky factors whose diagonals fall.
    """
    count, size, _ = roots.shape
    axes = np.empty_like(roots)
    group = aligned(size, size, _LANES)  # columns by rows by matrices
    for first in range(0, count, _LANES):
        members = roots[first : first + _LANES].T
        used = members.shape[2]
        group[:, :, :used] = members
        for _ in range(_MOST_SWEEPS):
            if _sweep(group, np.einsum("crm,crm->cm", group, group)):
                break
        axes[first : first + _LANES] = group[:, :, :used].T
    return axes


@compiled(nogil=True)
def _sweep(group: Matrix, squares: Matrix) -> bool:
    """Rotate each pair of columns in a `group` until they are orthogonal, and say whether all nearly were already.

    It keeps `squares`, the squared lengths as columns by matrices, up to date.
    """
    size = len(group)
    length = size * _LANES
    is_finished = True
    for first in range(size - 1):
        for second in range(first + 1, size):
            left = first * length
            right = second * length
            product = repeat(0.0, _LANES)
            for row in range(0, length, _LANES):
                product = multiply_add(load(group, left + row, _LANES), load(group, right + row, _LANES), product)

            left_square = load(squares, first * _LANES, _LANES)
            right_square = load(squares, second * _LANES, _LANES)
            if anywhere(product * product > _LAST_COSINE**2 * left_square * right_square):
                is_finished = False
            gap = (right_square - left_square) * 0.5
            reach = root(gap * gap + product * product) + _TINY
            tangent = product / choose(gap < 0, gap - reach, gap + reach)
            cosine = 1 / root(1 + tangent * tangent)
            sine = cosine * tangent
            store(squares, first * _LANES, left_square - tangent * product)
            store(squares, second * _LANES, right_square + tangent * product)

            for row in range(0, length, _LANES):
                one = load(group, left + row, _LANES)
                other = load(group, right + row, _LANES)
                store(group, left + row, cosine * one - sine * other)
                store(group, right + row, sine * one + cosine * other)
    return is_finished
