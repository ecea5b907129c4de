"""Solves x = b + M·x, where M holds discounted transitions."""

from typing import Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats

# A dense solve saves importing the sparse ones. A larger one would start BLAS's threads, which is slow.
_DENSE_UP_TO = 99
_KRYLOV_STEPS, _KRYLOV_ACCURACY = 300, 1e-9
# A sparse right side can break the method down, and starting again from there mends that.
_KRYLOV_STARTS = 3
# Successors are scattered if one node reaches this many within this many steps.
_MANY_NODES, _FEW_STEPS = 700, 10


class Resolvent:
    """Scattered successors make a factor dense but Krylov steps converge fast; local ones do the opposite."""

    def __init__(self) -> None:
        # Lower and upper values take turns, and often only one of them changes its matrix.
        self._factored: list[tuple[sparse.csr_array, Any]] = []

    def solve(self, matrix: sparse.csr_array, right: Floats) -> Floats:
        if len(right) <= _DENSE_UP_TO:
            return np.linalg.solve(np.eye(len(right)) - matrix.toarray(), right)
        for place, (known, factor) in enumerate(self._factored):
            if _same(known, matrix):
                self._factored.append(self._factored.pop(place))
                return factor.solve(right, "T")
        if not right.any():
            return right
        from scipy.sparse import linalg

        system = sparse.eye_array(len(right), format="csr") - matrix
        if not self._factored and _scattered(matrix):
            length = np.linalg.norm(right)
            found = np.zeros(len(right))
            for _ in range(_KRYLOV_STARTS):
                with np.errstate(all="ignore"):
                    found, failed = linalg.bicgstab(
                        system, right / length, found, rtol=_KRYLOV_ACCURACY, maxiter=_KRYLOV_STEPS
                    )
                if failed <= 0 and np.abs(system @ found - right / length).max() < _KRYLOV_ACCURACY**0.5:
                    return length * found
        factor = linalg.splu(system.T, diag_pivot_thresh=0, panel_size=1, relax=1)
        self._factored = [*self._factored[-1:], (matrix, factor)]
        return factor.solve(right, "T")


def _same(first: sparse.csr_array, second: sparse.csr_array) -> bool:
    parts = ("indptr", "indices", "data")
    return first is second or all(
        np.array_equal(getattr(first, part), getattr(second, part)) for part in parts
    )


def _scattered(matrix: sparse.csr_array) -> bool:
    reached, forward = np.zeros(matrix.shape[0]), matrix.T
    reached[np.diff(matrix.indptr).argmax()] = 1
    for _ in range(_FEW_STEPS):
        reached += forward @ reached
    return bool(np.count_nonzero(reached) > _MANY_NODES)
