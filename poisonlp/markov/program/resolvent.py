"""Solves x = b + M·x, where M holds discounted transitions."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats

# A dense solve saves importing the sparse ones. A larger one would start BLAS's threads, which is slow.
_DENSE_UP_TO = 99
_KRYLOV_STEPS, _KRYLOV_ACCURACY = 40, 1e-9


class Resolvent:
    """Scattered successors make a factor dense but Krylov steps converge fast; local ones do the opposite.

    So it tries the steps until they fail once, and keeps the last factor.
    """

    def __init__(self) -> None:
        self._factored: tuple[sparse.csr_array, Callable[[Floats], Floats]] | None = None

    def solve(self, matrix: sparse.csr_array, right: Floats) -> Floats:
        if len(right) <= _DENSE_UP_TO:
            return np.linalg.solve(np.eye(len(right)) - matrix.toarray(), right)
        if self._factored and self._factored[0] is matrix:
            return self._factored[1](right)
        from scipy.sparse import linalg

        system = sparse.eye_array(len(right), format="csr") - matrix
        if self._factored is None:
            length = np.linalg.norm(right)
            with np.errstate(all="ignore"):
                found, failed = linalg.bicgstab(
                    system, right / length, rtol=_KRYLOV_ACCURACY, maxiter=_KRYLOV_STEPS
                )
            if not failed:
                return length * found
        factor = linalg.splu(system.T, diag_pivot_thresh=0, panel_size=1, relax=1)
        self._factored = matrix, lambda vector: factor.solve(vector, "T")
        return self._factored[1](right)
