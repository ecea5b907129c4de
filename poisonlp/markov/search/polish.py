"""Cheaper valid means, near those of a relaxed program.

There, how far each rival must move is linear in the targets' means. So a move of one target can be priced
with all its effects, and annealing looks for targets that leave little of any stair unused.
"""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.lp.program import assemble
from poisonlp.markov.goal.requirements import LOW
from poisonlp.markov.program.costs import typical
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.annealing import Rivals, Stairs, Targets, anneal
from poisonlp.markov.search.influence import Compressed, influences
from poisonlp.markov.search.rounding import Rounding, with_rivals_settled
from poisonlp.markov.search.search import Search
from poisonlp.segments import Segments, distinct

# Values this close, in margins, tie in a program's solution.
_TIE = 1e-2
# The work of following a target's influence: this much each, or a share of this much in all.
_WORK_EACH, _WORK_IN_ALL = 500, 2_000_000
# Each target is moved this often, or as often as this much work allows.
_SWEEPS, _SWEEPS_WORK = 8, 6_000_000
# Beside its influences, a move counts as this much work, and a sweep as this much.
_MOVE_WORK, _SWEEP_WORK = 30, 2_000
# In stairs. The needs are worked out afresh for each line.
_TEMPERATURES = np.geomspace(0.2, 0.05, 12).reshape(3, -1)
# In stairs: the first fine, and that which keeps an attack one. A row's fine grows while it stays unmet.
_FINE, _PROHIBITIVE, _GROWTH = 2.0, 100.0, 2.0
# At a temperature of 0, unmet rows get this many moves each, this many times over, for each of a few attacks.
_MENDING_MOVES, _MENDINGS, _OFFERS = 20, 10, 4
# With this share of the rows unmet, mending is given up.
_HOPELESS = 0.05
# An edit that uses less than this share of its reward's room is undone at the start.
_SLIGHT = 0.25


def polish(search: Search, rounding: Rounding, champions: Bools | None) -> bool:
    """Offer annealed means, and say whether any is an attack. If none is, anneal the best attack at hand."""
    if _Polish(rounding.sub, rounding.anchor, search).from_rounding(rounding.targets, champions):
        return True
    if (attack := search.findings.attack) is not None:
        _Polish(search.scope.sub.given(attack.champions), attack.means, search).from_attack(attack.champions)
    return False


class _Polish:
    """Annealing near the anchor.

    Its rows are the comparisons, and then the definitions that do not bind, which must stay so.
    """

    def __init__(self, sub: Subproblem, anchor: Floats, search: Search) -> None:
        assert sub.domain is not None
        self.sub, self.domain, self.anchor, self.search = sub, sub.domain, anchor, search
        self.planned = sub.valuation.evaluate(sub.signed_rewards(anchor))
        requirements, sides = sub.requirements, sub.requirements.sides
        comparisons, definitions = requirements.comparisons, requirements.definitions
        read = definitions.reads.indices
        signed_q = sub.signed_rewards(self.anchor).ravel() + self.planned.futures
        # Of the definitions that tie for U, a champion's is taken to bind.
        scores = signed_q[read] + _TIE * sub.margin * requirements.valued[read // sides, LOW]
        binds = np.zeros(len(read), bool)
        binds[Segments.of_equal(definitions.defines).argmax(scores)] = True
        self.defining = assemble(
            (sub.valuation.size, len(signed_q)), (definitions.defines[binds], read[binds], 1.0)
        )
        loose = definitions.where(~binds)
        compared = comparisons.reads
        if sub.problem.goal.shared_future and not sub.problem.model.one_shot:
            compared = compared - sub.requirements.shared_mass @ self.defining
        self.reads = sparse.vstack([compared, loose.reads - self.defining[loose.defines]], format="csr")

        winner, loser = requirements.pairs.T
        self.rival_bounds = np.r_[np.where(comparisons.player == sub.payee, loser, winner), read[~binds]]
        self.rival_cells = self.rival_bounds // sides
        cells = distinct(np.r_[comparisons.target, read // sides])
        self.cells = cells[sub.floor[cells] < sub.ceiling[cells]]
        self.means, self.fines = anchor, np.zeros(len(self.rival_cells))
        self.random = np.random.default_rng(0)

    def from_rounding(self, means: Floats, champions: Bools | None) -> bool:
        self.means, self.fines[:] = self._without_slight_edits(means), _FINE
        return self._run(champions)

    def from_attack(self, champions: Bools) -> bool:
        self.means, self.fines[:] = self.anchor.copy(), _PROHIBITIVE
        return self._run(champions)

    def _run(self, champions: Bools | None) -> bool:
        if not self.cells.size:
            return False
        for temperatures in _TEMPERATURES:
            if self.search.watch.expired:
                return False
            targets, rivals = self._targets(), self._rivals()
            for temperature in temperatures:
                self._stage(targets, rivals, temperature, self._in_turn())
        for _ in range(_OFFERS):
            unmet = self._mend()
            if self.search.offer(with_rivals_settled(self.sub, self.means), champions):
                return True
            if len(unmet) > _HOPELESS * len(self.fines) or self.search.watch.expired:
                break
        return False

    def _mend(self) -> Ints:
        """Cool down, and mend what the linear needs have missed. Returns the rows that are left unmet."""
        targets, rivals = self._targets(), self._rivals()
        self.fines *= _GROWTH
        unmet = self._stage(targets, rivals, 0.0, self._in_turn())
        for _ in range(_MENDINGS):
            if unmet.size:
                unmet = self._stage(targets, rivals, 0.0, self._culprits(unmet))
        return unmet

    def _stage(self, targets: Targets, rivals: Rivals, temperature: float, order: Ints) -> Ints:
        """Returns the rows that are left unmet."""
        seed = int(self.random.integers(2**31))
        anneal(self.stairs, targets, rivals, *self.compressed_influences, temperature, order, seed)
        self.means[self.cells] = self.domain.means(self.cells, targets.total)
        unmet = np.flatnonzero(rivals.need > rivals.most)
        self.fines[unmet] *= _GROWTH
        return unmet

    def _in_turn(self) -> Ints:
        """The targets to move in one stage."""
        count = len(self.cells)
        sweeps = max(_SWEEPS, _SWEEPS_WORK / (self.influences.nnz + _MOVE_WORK * count + _SWEEP_WORK))
        moves = math.ceil(sweeps * count / _TEMPERATURES.size)
        return (self.random.integers(count) + np.arange(moves)) % count

    def _culprits(self, rows: Ints) -> Ints:
        """Targets at random, by their influence on these rows."""
        among = abs(self.influences[rows])
        if not among.nnz:
            return rows[:0]
        moves = min(_MENDING_MOVES * len(rows), _MENDING_MOVES + len(self.cells))
        return self.random.choice(among.indices, moves, p=among.data / among.data.sum()).astype(np.int64)

    def _without_slight_edits(self, means: Floats) -> Floats:
        """A solver moves every mean a little, and each such move counts as a whole edit."""
        means, cells = means.copy(), self.cells
        if self.domain.attacker.counts_edits:
            below, above = (self.domain.rungs(cells, means[cells], more) for more in (0, 1))
            slight = np.abs(means[cells] - below) < _SLIGHT * np.abs(above - below)
            means[cells[slight]] = below[slight]
        return means

    @cached_property
    def stairs(self) -> Stairs:
        """Prices are in units of a typical stair's.

        Among uneven values, a reward moves all the way or not at all.
        """
        domain, flights = self.domain, np.arange(2 * len(self.anchor) + 1)
        if domain.attacker.counts_edits or domain.swapper:
            up, down = domain.ladders[1], domain.ladders[-1]
            flight = np.r_[2 * up.cell, 2 * down.cell + 1]
            order = flight.argsort(kind="stable")
            flight, rise = flight[order], np.r_[up.room, down.room][order]
            before = np.r_[up.total_before, down.total_before][order]
        else:
            assert domain.values is not None
            flight = flights[:-1]
            before = np.zeros(len(flight))
            rise = np.full(len(flight), domain.values.least_step)
        paid, price = before, rise
        if domain.attacker.counts_edits:
            paid = np.r_[up.copies_before, down.copies_before][order]
            price = np.ones(len(rise))
        weights = domain.weights[flight // 2]
        weights /= typical(weights * price)
        return Stairs(flight.searchsorted(flights), before, weights * paid, rise, weights * price)

    @cached_property
    def compressed_influences(self) -> tuple[Compressed, Compressed]:
        return Compressed.of(self.influences.tocsc()), Compressed.of(self.influences)

    @cached_property
    def influences(self) -> sparse.csr_array:
        """(rows, targets): how each total changes each need."""
        sub, valuation, sides = self.sub, self.sub.valuation, self.sub.requirements.sides
        following = sub.problem.model.next_weight * valuation.transitions(self.planned.values)
        bounds = (self.cells[:, None] * sides + np.arange(sides)).ravel()
        means = self.anchor[bounds // sides]
        unclipped = np.abs(sub.estimate(means, bounds) - means - sub.side_radii[bounds]) <= _TIE * sub.margin
        slopes = np.where(unclipped, sub.requirements.signs[bounds % sides], 0)
        moved = assemble(
            (self.reads.shape[1], len(self.cells)), (bounds, np.arange(len(bounds)) // sides, slopes)
        )
        matrix = influences(
            direct=self.reads @ moved,
            readers=self.reads[:, valuation.bounds] @ following,
            following=self.defining[:, valuation.bounds] @ following,
            seeds=self.defining @ moved,
            work=max(_WORK_EACH, _WORK_IN_ALL // len(self.cells)),
        )
        matrix.data *= self.domain.counts[self.rival_cells][matrix.indices]
        matrix.data /= self.domain.counts[self.cells].repeat(np.diff(matrix.indptr))
        return matrix.tocsr()

    def _targets(self) -> Targets:
        sub, domain, cells = self.sub, self.domain, self.cells
        least = domain.totals(cells, domain.rounded(cells, sub.floor[cells], 1))
        most = domain.totals(cells, domain.rounded(cells, sub.ceiling[cells], -1))
        grid = 0.0 if domain.values is None else domain.values.least_step
        return Targets(
            cells, domain.totals(cells, self.means[cells]), least, most, np.inf if domain.swapper else grid
        )

    def _rivals(self) -> Rivals:
        """A need is measured from the rival's logged mean, as if its interval were not clipped."""
        sub, bounds, cells = self.sub, self.rival_bounds, self.rival_cells
        rewards = sub.signed_rewards(self.means).ravel()
        excess = self.reads @ (rewards + sub.valuation.evaluate(rewards).futures)
        signs = sub.requirements.signs[bounds % sub.requirements.sides]
        logged = signs * (sub.means[cells] + sub.side_radii[bounds])
        farthest = np.where(signs > 0, sub.floor[cells], sub.ceiling[cells])
        need = excess + sub.margin + logged - rewards[bounds]
        free = logged - signs * sub.estimate(sub.means[cells], bounds)
        most = logged - signs * sub.estimate(farthest, bounds)
        # A definition's cell is among the targets, so it does not give way as a rival would.
        loose = slice(len(sub.requirements.comparisons), None)
        need[loose], free[loose], most[loose] = excess[loose], 0, 0
        counts = self.domain.counts[cells]
        flight = np.where(signs > 0, 2 * cells + 1, 2 * cells)
        return Rivals(
            flight,
            counts * need,
            counts * (free + sub.tie),
            counts * (most + sub.tie),
            self.fines,
            typical(self.stairs.rise),
        )
