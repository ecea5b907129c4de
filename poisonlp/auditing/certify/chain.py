"""The Markov chain of one policy, over some listed cells: its values, and its visits to each node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from poisonlp.arrays import Bools, Floats
from poisonlp.markov.model.model import Model

# Up to this many nodes a factorisation is quick even if it fills in, and it then serves many solves at once.
_FACTORED_UP_TO = 2_500
_FEW_STEPS, _MOST_STEPS, _KRYLOV_ACCURACY = 50, 1_000, 1e-8
_GROUPS = 16


@dataclass(frozen=True, eq=False)
class Chain:
    """policy: (nodes, listed cells). successors: (listed cells, nodes + 1), where the last is the end."""

    model: Model
    policy: sparse.csr_array
    successors: sparse.csr_array

    @cached_property
    def onward(self) -> sparse.csr_array:
        """(listed cells, nodes): where each cell leads, discounted."""
        return self.model.next_weight * self.successors[:, :-1]

    @cached_property
    def moves(self) -> sparse.csr_array:
        """(nodes, nodes): where the policy leads, discounted."""
        return self.policy @ self.onward

    def endless(self) -> Bools:
        """By node: whether the policy never ends from there, where no discount makes up for that."""
        nodes = self.policy.shape[0]
        endless = np.full(nodes + 1, self.model.discount == 1)
        if self.model.discount == 1:
            graph = self.policy @ self.successors
            graph.resize((nodes + 1, nodes + 1))
            endless[csgraph.breadth_first_order(graph.T, nodes, return_predecessors=False)] = False
        return endless[:-1]

    def values(self, gains: Floats) -> Floats:
        """By node: the return from there, given each listed cell's gain."""
        own = self.policy @ gains
        values = self._solve(own[:, None], backward=False)[:, 0]
        # One correction makes a small value exact to its own size, however large the others are.
        return values + self._solve((own + self.moves @ values - values)[:, None], backward=False)[:, 0]

    def visits(self, starts: Floats) -> Floats:
        """(k, nodes): the discounted visits to each node, from each of k weightings of the nodes."""
        return self._solve(starts.T, backward=True).T

    def occupancy(self) -> Floats:
        """By listed cell, from the log's starting states."""
        return np.maximum(self.visits(self.model.dynamics.start_shares[None])[0], 0) @ self.policy

    @cached_property
    def most_returns(self) -> Floats:
        """By node: at least the visits that play makes to it, wherever it starts."""
        nodes = np.arange(self.policy.shape[0])
        if self.model.discount is None:
            return np.ones(len(nodes))
        _, classes = csgraph.connected_components(self.moves, connection="strong")
        on_cycle = (np.bincount(classes)[classes] > 1) | (self.moves.diagonal() > 0)
        # The visits to a node are at most those to a group that holds it, and one solve serves a whole group.
        group = np.random.default_rng(0).integers(_GROUPS, size=len(nodes))
        visits = self._solve(np.eye(_GROUPS)[group], backward=False)
        return np.where(on_cycle, visits[nodes, group], 1)

    @cached_property
    def scattered(self) -> bool:
        """Whether the chain is large and mixes fast. A factor would fill in, but Krylov steps are few."""
        nodes = self.policy.shape[0]
        if nodes <= _FACTORED_UP_TO or self.model.discount is None:
            return False
        return _krylov(self._system, np.random.default_rng(0).random(nodes), _FEW_STEPS) is not None

    @cached_property
    def _system(self) -> sparse.csr_array:
        return sparse.eye_array(self.policy.shape[0], format="csr") - self.moves

    @cached_property
    def _factor(self) -> linalg.SuperLU:
        """Of the transposed system. Steps in their order make it triangular, and then nothing fills in."""
        order = "NATURAL" if self.model.discount is None else "MMD_AT_PLUS_A"
        return linalg.splu(self._system.T, order, diag_pivot_thresh=0, panel_size=1, relax=1)

    def _solve(self, right: Floats, backward: bool) -> Floats:
        """x = right + moves @ x for each column or, if `backward`, the same with the moves transposed."""
        if self.scattered:
            system = self._system.T if backward else self._system
            found = [_refined(system, column) for column in right.T]
            if all(column is not None for column in found):
                return np.array(found).T
        return self._factor.solve(right, "N" if backward else "T")


def _refined(system: sparse.sparray, right: Floats) -> Floats | None:
    """Krylov steps give half the digits, so the residual is solved for as well."""
    found = _krylov(system, right, _MOST_STEPS)
    if found is None:
        return None
    correction = _krylov(system, right - system @ found, _MOST_STEPS)
    return None if correction is None else found + correction


def _krylov(system: sparse.sparray, right: Floats, steps: int) -> Floats | None:
    size = np.abs(right).max()
    if not size:
        return right
    # From a start of 0, a right side with few nonzeros can break the method down.
    start = np.random.default_rng(0).random(len(right)) / len(right)
    with np.errstate(all="ignore"):
        found, failed = linalg.bicgstab(system, right / size, start, rtol=_KRYLOV_ACCURACY, maxiter=steps)
    return None if failed else size * found
