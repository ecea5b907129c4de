"""The most that a value can be, over L1 balls of transitions. The least is the same with the value negated."""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats


def highest_expectation(centres: sparse.csr_array, tau: Floats, successors: Bools, values: Floats) -> Floats:
    """For each row, the largest P·values over distributions on the successors within tau of it."""
    if not tau.any():
        return centres @ values
    kept = _kept_mass(centres, tau, values) * values[centres.indices]
    return np.add.reduceat(kept, centres.indptr[:-1]) + tau / 2 * values[successors].max()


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
        kept = sparse.csr_array(
            (_kept_mass(centres, tau, values), centres.indices, centres.indptr), centres.shape
        )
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


def _kept_mass(centres: sparse.csr_array, tau: Floats, values: Floats) -> Floats:
    """What is left of each entry once tau / 2 is taken from its row's lowest-valued successors."""
    starts = centres.indptr[:-1]
    lengths = centres.indptr[1:] - starts
    rank = values.argsort().argsort()
    order = (np.repeat(np.arange(len(tau)) * len(values), lengths) + rank[centres.indices]).argsort()
    mass = centres.data[order]
    # Each row sums to 1. Taking that off again keeps the running sum, and so its rounding, small.
    steps = mass.copy()
    steps[starts[1:]] -= 1
    running = steps.cumsum()
    above_cut = running - np.repeat(running[starts] - mass[starts] + tau / 2, lengths)
    kept = np.empty_like(mass)
    kept[order] = np.minimum(np.maximum(above_cut, 0), mass)
    return kept
