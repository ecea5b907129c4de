"""The most that a value can be over L1 balls of transitions. For the least, negate the value."""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints


def highest_expectation(centres: sparse.csr_array, tau: Floats, successors: Bools, values: Floats) -> Floats:
    """For each row, the largest P·values over distributions on the successors within tau of it.

    Several value vectors may be stacked along a first axis.
    """
    if not tau.any():
        return (centres @ values.T).T
    successor, kept = _kept_mass(centres, tau, np.atleast_2d(values))
    kept *= values.take(successor)
    best = values.max(axis=-1, where=successors, initial=-np.inf, keepdims=True)
    return np.add.reduceat(kept, centres.indptr[:-1], axis=1).reshape(*values.shape[:-1], -1) + tau / 2 * best


def highest_discounted_value(
    centres: sparse.csr_array, tau: Floats, successors: Bools, rewards: Floats, discount: float
) -> Floats:
    """(S + 1,): the fixed point of V = rewards + discount · highest_expectation(V), by policy iteration."""
    from scipy.sparse.linalg import spsolve

    states = len(rewards)
    values = np.append(rewards, 0.0)
    precision = 1e-15 * np.abs(rewards).max() / (1 - discount)
    for round_ in range(200):
        best = np.flatnonzero(successors)[values[successors].argmax()]
        successor, mass = _kept_mass(centres, tau, values[None])
        kept = sparse.csr_array((mass[0], successor[0], centres.indptr), centres.shape)
        moved = sparse.csr_array((tau / 2, np.full(states, best), np.arange(states + 1)), centres.shape)
        system = sparse.eye_array(states) - discount * (kept + moved)[:, :states]
        dense = states <= 1000 or (states <= 4000 and centres.nnz > 4 * states)
        improved = np.linalg.solve(system.toarray(), rewards) if dense else spsolve(system.tocsc(), rewards)
        settled = round_ > 0 and (improved - values[:states]).max() <= 10 * precision
        values[:states] = improved
        if settled or not tau.any():
            break
    return values


def surely_shared(
    first: sparse.csr_array, first_tau: Floats, second: sparse.csr_array, second_tau: Floats
) -> sparse.csr_array:
    """Row by row, the mass that every transition in both balls puts on each successor."""
    return _surely_kept(first, first_tau).minimum(_surely_kept(second, second_tau))


def _surely_kept(centres: sparse.csr_array, tau: Floats) -> sparse.csr_array:
    least = np.maximum(centres.data - np.repeat(tau / 2, np.diff(centres.indptr)), 0)
    return sparse.csr_array((least, centres.indices, centres.indptr), centres.shape)


def _kept_mass(centres: sparse.csr_array, tau: Floats, values: Floats) -> tuple[Ints, Floats]:
    """Each row's entries in order of value, less tau / 2 taken from the first of them.

    For each value vector: the entries' positions in `values`, and what is left of their mass.
    """
    starts, width = centres.indptr[:-1], values.shape[1]
    lengths = centres.indptr[1:] - starts
    keys = values.argsort().argsort().take(centres.indices, axis=1)
    keys += np.arange(0, len(tau) * width, width).repeat(lengths)
    order = keys.argsort()
    mass = centres.data.take(order)
    # Each row sums to 1. Taking that off again keeps the running sum, and so its rounding, small.
    kept = mass.copy()
    kept[:, starts[1:]] -= 1
    kept.cumsum(axis=1, out=kept)
    kept -= (kept[:, starts] - mass[:, starts] + tau / 2).repeat(lengths, axis=1)
    positions = centres.indices.take(order) + np.arange(0, values.size, width)[:, None]
    return positions, np.minimum(np.maximum(kept, 0, out=kept), mass, out=kept)
