"""What the concepts for mixed targets share: rows that average over cells, and values that do."""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.requirements import ALWAYS, HIGH, LOW, Definitions

SIDES = 2


def averages(goal: Goal, chances: Floats, first_node: int = 0) -> Definitions:
    """From this node on, L and U average Qlow and Qhigh with these chances, which are by cell."""
    cells = goal.model.cells
    played = np.flatnonzero(chances)
    played = played[cells.node[played] >= first_node]
    nodes = cells.node[played] - first_node
    rows = np.concatenate([nodes * SIDES + LOW, nodes * SIDES + HIGH])
    bounds = np.concatenate([played * SIDES + LOW, played * SIDES + HIGH])
    defines = np.arange(first_node * SIDES, cells.nodes * SIDES)
    shape = len(defines), len(cells) * SIDES
    reads = sparse.csr_array((np.tile(chances[played], 2), (rows, bounds)), shape)
    return Definitions(reads, np.full(len(defines), ALWAYS), defines)


def switched(goal: Goal, player: int, among: Ints, choices: Ints) -> Ints:
    """These cells, with the player's action replaced by these choices of the same nodes."""
    cells = goal.model.cells
    return among + (choices - cells.choices(player, among)) * cells.strides[player, cells.node[among]]
