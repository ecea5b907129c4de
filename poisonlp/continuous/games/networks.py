"""Quadratic games on a graph, in which each node's neighbours raise or lower its marginal utility."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.continuous.games.constraints import Constraints, Rows
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import Bounds, box, moderate, positive, vector
from poisonlp.continuous.numerics.matrices import Sparse, Table, as_matrix
from poisonlp.errors import InputError

if TYPE_CHECKING:
    import networkx

Graph: TypeAlias = "networkx.Graph | Table | Iterable[Sequence[object]]"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NetworkGame(QuadraticGame):
    links: Sparse

    def monotonicity_advice(self) -> str:
        advice = f"On this network, {self._admissible(self.links)} is admissible"
        if _is_weighted(self.links.entries):
            plain = self._admissible(Sparse(abs(self.links.entries.sign())))
            advice += ". Its edges' weights are in use. With weight=None, or weighted = false in a file, "
            advice += f"{plain} is"
        return advice

    def _admissible(self, links: Sparse) -> str:
        """diag(curvature) - s·links is monotone for 1/s outside the range of these eigenvalues."""
        scale = self.matrix.diagonal**-0.5
        least = links.scaled(scale, scale).least_eigenvalue()
        most = -links.scaled(-scale, scale).least_eigenvalue()
        return f"a spillover between {1 / least:.4g} and {1 / most:.4g}"


def network(
    graph: Graph,
    spillover: float,
    bounds: Bounds = (0, np.inf),
    *,
    benefits: ArrayLike = 1.0,
    curvature: ArrayLike = 1.0,
    weight: str | None = "weight",
    constraints: Rows | None = None,
    equalities: Rows | None = None,
) -> Game:
    """Nodes that earn benefits[i] x_i - curvature[i] x_i²/2 + spillover · x_i Σ_j weight_ij x_j.

    graph: a networkx graph, a NumPy or SciPy adjacency matrix, or a list of undirected edges (i, j) or
        (i, j, weight). In a directed graph, the edge i → j means that j's action enters i's utility. Players
        follow the sorted order of the nodes (numeric if all are numbers), and `game.names` lists them.
    spillover: positive if neighbours' actions are complements, negative if they are substitutes.
    bounds: (lower, upper), each one number or one per node.
    benefits, curvature: one number per node, or one for all.
    weight: as in networkx, the edge attribute that holds the weight. With None, every edge weighs 1.
    constraints, equalities: (A, b) for A x <= b, and for A x = b.
    """
    from scipy.sparse import diags_array

    from poisonlp.continuous.games.graphs import adjacency

    links, names = adjacency(graph, weight)
    if links.diagonal().any():
        raise InputError("graph: an adjacency matrix must have a zero diagonal")
    if hasattr(graph, "is_directed") and _is_weighted(links):
        logging.getLogger("poisonlp").info("the graph's edges have weights; weight=None would ignore them")
    size = links.shape[0]
    own = diags_array(positive("curvature", curvature, size))
    lower, upper = box(bounds, size)
    return NetworkGame(
        lower=lower,
        upper=upper,
        starts=np.arange(size + 1),
        rows=Constraints.of(constraints, equalities, size),
        names=names,
        matrix=as_matrix("spillover times the weights", own - moderate("spillover", spillover) * links),
        linear=vector("benefits", benefits, size, spread=True),
        links=Sparse(links),
    )


def _is_weighted(links: Table) -> bool:
    return bool(((links.data != 1) & (links.data != 0)).any())
