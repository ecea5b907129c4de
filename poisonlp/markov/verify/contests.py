"""Which cells a pure goal compares, and what its champions secure."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.model.cells import Cells
from poisonlp.markov.verify.iteration import Play, Rule, Solved
from poisonlp.segments import Segments


class Estimate(NamedTuple):
    """low, minus_high: Qlow and -Qhigh, by cell. spread: U - L, by node."""

    low: Floats
    minus_high: Floats
    spread: Floats


class Gaps(NamedTuple):
    """By comparison: how far the player surely prefers the cell `target` to the cell `rival`."""

    gap: Floats
    player: Ints
    target: Ints
    rival: Ints


class Contests:
    def __init__(self, goal: Goal) -> None:
        self.goal, self.cells, self.allowed = goal, goal.model.cells, goal.allowed.choices

    def security(self, payee: int, chooser: int | None, candidates: Bools) -> Rule:
        """Play in which the chooser takes its best candidate, and the rest is as bad as the goal allows."""
        cells = self.cells
        if self._target_play is not None:
            return self._target_play
        covered = (
            self.allowed[cells.choices(payee)] if self.goal.distrusts_future else self.goal.departures == 0
        )
        if chooser is not None:
            covered = covered & candidates[cells.choices(chooser)]
        members = covered.nonzero()[0]
        if len(members) == cells.nodes:
            return _only_play(members, cells)
        groups = cells.node[members] if chooser is None else cells.choices(chooser, members)
        order = groups.argsort(kind="stable")
        members, groups = members[order], groups[order]
        starts = cells.node[members].searchsorted(cells.step_nodes)

        @cache
        def at(step: int) -> tuple[Ints, Segments, Segments]:
            here = slice(starts[step], starts[step + 1])
            by_group = Segments.of_equal(groups[here])
            by_node = Segments.of_equal(cells.node[members[here][by_group.first]])
            return members[here] - cells.step_cells[step], by_group, by_node

        def rule(step: int, q: Sequence[Floats]) -> Play:
            own, by_group, by_node = at(step)
            worst = own[by_group.argmax(-q[0][own])]
            return Play(worst[by_node.argmax(q[0][worst])])

        return rule

    @cached_property
    def _target_play(self) -> Rule | None:
        """The one rule of every reward and side, if the goal leaves no play open."""
        if not self.goal.complete or self.goal.distrusts_future:
            return None
        return _only_play(np.flatnonzero(self.goal.departures == 0), self.cells)

    def champions(self, payee: int, floors: Sequence[Solved]) -> Bools:
        """The choices that the floors' plays make, and all that are allowed to the other players."""
        cells, chosen = self.cells, self.allowed.copy()
        if self.goal.complete:
            return chosen
        for player, floor in zip(self.goal.choosers(payee), floors, strict=False):
            played = [play.cell + start for play, start in zip(floor.plays, cells.step_cells, strict=False)]
            chosen[self.cells.choices_of(player)] = False
            chosen[cells.choices(player, np.concatenate(played))] = True
        return chosen

    def gaps(self, payee: int, champions: Bools, estimate: Estimate) -> Gaps:
        found = []
        for player in self.goal.choosers(payee):
            own = self.cells.choices_of(player)
            found.append(self._gaps(payee, player, own.start + champions[own].nonzero()[0], estimate))
        return Gaps(*map(np.concatenate, zip(*found, strict=True)))

    def survivors(self, payee: int, candidates: Bools, estimate: Estimate, needed: float) -> Bools:
        """The candidates that beat their rivals by this much or, where none does, the nearest."""
        cells, least = self.cells, np.where(candidates, np.inf, -np.inf)
        if self.goal.complete:
            return candidates
        for player in self.goal.choosers(payee):
            own = self.cells.choices_of(player)
            listed = own.start + candidates[own].nonzero()[0]
            by_node = Segments.of_equal(cells.menus.owner[listed])
            for position in range(by_node.lengths.max()):
                tried = listed[by_node.first + np.minimum(position, by_node.lengths - 1)]
                gaps = self._gaps(payee, player, tried, estimate)
                np.minimum.at(least, tried[cells.node[gaps.rival]], np.nan_to_num(gaps.gap, nan=-np.inf))
        surviving = candidates & (least >= needed)
        hopeless = ~cells.menus.max(surviving)
        surviving[cells.menus.argmax(np.where(candidates, np.nan_to_num(least), -np.inf))[hopeless]] = True
        return surviving

    def _gaps(self, payee: int, player: int, champion: Ints, estimate: Estimate) -> Gaps:
        """`champion` is one choice for each node."""
        cells, own = self.cells, self.cells.choices(player)
        is_rival = ~self.allowed[own]
        if self.goal.concept != "dominant":
            is_rival &= self.goal.departures == 1
        rival = is_rival.nonzero()[0]
        nodes = cells.node[rival]
        target = rival + (champion[nodes] - own[rival]) * cells.strides[player, nodes]
        # A zero-sum game's second player prefers the lower cell.
        winner, loser = (target, rival) if player == payee else (rival, target)
        gap = estimate.low[winner] + estimate.minus_high[loser]
        if self.goal.shared_future:
            shared = self._sure_mass[winner].minimum(self._sure_mass[loser])
            gap += self.goal.model.next_weight * (shared @ estimate.spread)
        return Gaps(gap, np.full(len(gap), player), target, rival)

    @cached_property
    def _sure_mass(self) -> sparse.csr_array:
        """What every plausible transition of a cell sends to each successor."""
        centres, radii = self.goal.model.dynamics.successors, self.goal.model.transition_radii
        least = np.maximum(centres.data - np.repeat(radii / 2, np.diff(centres.indptr)), 0)
        return sparse.csr_array((least, centres.indices, centres.indptr), centres.shape)


def _only_play(played: Ints, cells: Cells) -> Rule:
    step_nodes, step_cells = cells.step_nodes, cells.step_cells
    return lambda step, q: Play(played[step_nodes[step] : step_nodes[step + 1]] - step_cells[step])
