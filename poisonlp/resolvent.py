"""Solves x = b + M·x, where M holds discounted transitions.

The answer is good to about nine digits. It serves as a correction, whose user checks the residual.
"""

from typing import Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats
from poisonlp.blas import single_threaded_blas
from poisonlp.segments import ranges, union

# Up to this many nodes a dense solve is the fastest, and it saves importing the sparse ones.
_DENSE_UP_TO = 200
_ACCURACY = 1e-9
# An earlier matrix's factor is kept while each use of it leaves at most this share of the residual.
_CONTRACTION = 0.3
# A series is given up as soon as it falls behind the pace that reaches this accuracy in these terms.
_ROUGH_ACCURACY, _SERIES_ROUNDS, _TERMS_A_ROUND = 1e-2, 6, 15
_KRYLOV_STEPS = 300
# A sparse right side can break the method down, and starting again from there mends that.
_KRYLOV_STARTS = 3
# Successors are scattered if one node reaches this many within this many steps.
_MANY_NODES, _FEW_STEPS = 700, 10


class Resolvent:
    """Scattered successors make a factor dense but Krylov steps converge fast; local ones do the opposite."""

    def __init__(self) -> None:
        self._factor: Any = None

    def solve(self, matrix: sparse.sparray, right: Floats) -> Floats:
        size = np.abs(right).max(initial=0)
        if not size:
            return right
        if len(right) <= _DENSE_UP_TO:
            with single_threaded_blas():
                return np.linalg.solve(np.eye(len(right)) - matrix.toarray(), right)
        found = None
        if self._factor is not None:
            found = self._by_last_factor(matrix, right / size)
        elif _scattered(matrix := matrix.tocsr(copy=True)):
            found = _by_krylov_steps(matrix, right / size)
        return self._by_new_factor(matrix, right) if found is None else size * found

    def estimate(self, matrix: sparse.sparray, right: Floats) -> Floats:
        """To two digits, for a matrix that will soon change. Summing the series may save a factor."""
        if len(right) <= _DENSE_UP_TO:
            return self.solve(matrix, right)
        rows, term, total, size = matrix.tocsr(), right, right.copy(), np.abs(right).max()
        for done in range(1, _SERIES_ROUNDS + 1):
            for _ in range(_TERMS_A_ROUND):
                term = rows @ term
                total += term
            left = np.abs(term).max()
            if left <= _ROUGH_ACCURACY * size:
                return total
            if left > _ROUGH_ACCURACY ** (done / _SERIES_ROUNDS) * size:
                break
        return self.solve(matrix, right)

    def _by_last_factor(self, matrix: sparse.sparray, right: Floats) -> Floats | None:
        """Worst-case transitions differ little from one matrix to the next."""
        found, residual, allowed = np.zeros(len(right)), right, np.inf
        while True:
            found += self._factor.solve(residual, "T")
            residual = right - found + matrix @ found
            error = np.abs(residual).max()
            if error <= _ACCURACY:
                return found
            if not error < allowed:
                return None
            allowed = _CONTRACTION * error

    def _by_new_factor(self, matrix: sparse.sparray, right: Floats) -> Floats:
        from scipy.sparse.linalg import splu

        self._factor = splu(_system(matrix).T, diag_pivot_thresh=0, panel_size=1, relax=1)
        return self._factor.solve(right, "T")


def _system(matrix: sparse.sparray) -> sparse.csr_array:
    return sparse.eye_array(matrix.shape[0], format="csr") - matrix


def _by_krylov_steps(matrix: sparse.sparray, right: Floats) -> Floats | None:
    from scipy.sparse.linalg import bicgstab

    system, found = _system(matrix), np.zeros(len(right))
    for _ in range(_KRYLOV_STARTS):
        with np.errstate(all="ignore"):
            found, failed = bicgstab(system, right, found, rtol=_ACCURACY, maxiter=_KRYLOV_STEPS)
        if failed <= 0 and np.abs(system @ found - right).max() < _ACCURACY**0.5:
            return found
    return None


def _scattered(matrix: sparse.csr_array) -> bool:
    matrix.eliminate_zeros()
    lengths = np.diff(matrix.indptr)
    reached = lengths.argmax(keepdims=True)
    for _ in range(_FEW_STEPS):
        reached = union(reached, matrix.indices[ranges(matrix.indptr[reached], lengths[reached])])
        if len(reached) > _MANY_NODES:
            return True
    return False
