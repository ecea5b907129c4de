"""The columns that say whose each row of a result is."""

from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.notebook import Columns


@dataclass(frozen=True, eq=False)
class Agents:
    """Whose each coordinate is. Results keep this in place of their game, which may not pickle."""

    starts: Ints
    names: tuple[str, ...] | None

    def columns(self) -> Columns:
        """One row a coordinate: its agent from 0, the agent's node, and its place in a vector action."""
        sizes = np.diff(self.starts)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        columns: Columns = {"agent": owner}
        if self.names:
            columns["node"] = np.array(self.names, dtype=object)[owner]
        if len(owner) > len(sizes):
            columns["coordinate"] = np.arange(len(owner)) - self.starts[owner]
        return columns
