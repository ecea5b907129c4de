"""The order in which the shared variables are eliminated, and the shape of the Cholesky factor in it.

The reduced matrix is a sum of dense blocks, one on each group's support. For fill, such a block acts like a
star around the member that is eliminated first, so an order is priced without forming the matrix.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from poisonlp.arrays import Ints
from poisonlp.jit import kernel, signed
from poisonlp.lp.structured.addresses import Panels
from poisonlp.lp.structured.layout import Indices, Lists, listed, sort_few

# Work is counted in the operations of dense linear algebra. One entry of the factor costs this many besides,
# in being moved and used by the solves.
_WORK_PER_ENTRY = 250
# The work of passing a panel's update on: for each of its entries, and for the panel.
_WORK_PER_UPDATE, _WORK_PER_PANEL = 15, 1_000
# The work of finding an order, for each entry of the matrix.
_MINIMUM_DEGREE_WORK, _DISSECTION_WORK = 4_000, 12_000
# Before the entries are counted, this many groups are expected to share each one.
_SHARING = 4
# About how many factorisations a solve takes, and the share of their work that a better order may save.
_FACTORISATIONS, _HOPED_SAVING = 20, 0.3
# The variables at one distance from another end up in a dense block. Where factoring that takes this much
# work for each entry of the matrix, minimum degree is slow and its order is poor.
_SEPARATOR_WORK = 500


@dataclass(frozen=True, eq=False)
class Ordering:
    """rank: each variable's place. parent, count: by place, in the elimination tree and in the factor."""

    rank: Indices
    parent: Ints
    count: Ints

    @classmethod
    def of(cls, support: Lists, rank: Ints) -> "Ordering":
        """The same order up to a postordering of its tree, which keeps the fill and makes panels adjacent."""
        earlier, later = _stars(support, rank.astype(np.uint32))
        parent = _elimination_tree(listed(later, earlier, len(rank)))
        order = _postorder(parent)
        count = _column_counts(listed(earlier, later, len(rank)), parent, order)
        place = np.full(len(order) + 1, -1)
        place[order] = np.arange(len(order))
        return cls(place[rank].astype(np.uint32), place[parent[order]], count[order])

    @property
    def entries(self) -> int:
        return int(self.count.sum())

    @property
    def work(self) -> float:
        """Of one iteration's factorisation and solves."""
        return float(np.square(self.count, dtype=float).sum()) + _WORK_PER_ENTRY * self.entries


def matrix_entries(support: Lists) -> float:
    """At least the number of entries in the reduced matrix."""
    return float(np.square(np.diff(support.start), dtype=float).sum())


def adjacency(support: Lists, size: int) -> sparse.csr_array:
    """Where the reduced matrix can be nonzero."""
    entries = np.ones(len(support.item), bool), support.item.view(np.int32), support.start.view(np.int32)
    touched = sparse.csr_array(entries, (len(support.start) - 1, size))
    return touched.T.tocsr() @ touched + sparse.eye_array(size, dtype=bool, format="csr")


def best_ordering(support: Lists, size: int, affordable: float) -> Ordering:
    """Try ever dearer methods while they may repay their work. `affordable` is another method's work."""
    best, entries = Ordering.of(support, np.arange(size)), matrix_entries(support)
    least_search = _MINIMUM_DEGREE_WORK * entries / _SHARING

    def may_repay(work: float) -> bool:
        return 0 < work <= _FACTORISATIONS * _HOPED_SAVING * min(best.work, affordable)

    def keep_better(rank: Ints) -> Ordering:
        return min(best, Ordering.of(support, rank), key=lambda ordering: ordering.work)

    if may_repay(least_search):
        # Where play only goes forward, as in a tree, the later states often cause no fill.
        best = keep_better(np.arange(size)[::-1])
    if not may_repay(least_search):
        return best
    long_shot = affordable < (1 - _HOPED_SAVING) * best.work and not may_repay(_DISSECTION_WORK * entries)
    if long_shot and _is_wide(_star_graph(support, size), entries / _SHARING):
        # Among scattered states, the whole graph would take more memory than the other method does.
        return best
    graph, sparse_ones, dense_ones = _without_dense_rows(adjacency(support, size))
    find, work = _minimum_degree, _MINIMUM_DEGREE_WORK
    if _is_wide(graph, graph.nnz):
        find, work = _nested_dissection, _DISSECTION_WORK
    if graph.nnz <= len(sparse_ones) or not may_repay(work * graph.nnz):
        return best
    rank = np.empty(size, int)
    rank[sparse_ones], rank[dense_ones] = find(graph), np.arange(len(sparse_ones), size)
    return keep_better(rank)


def _star_graph(support: Lists, size: int) -> sparse.csr_array:
    """Connected as the reduced matrix is, with far fewer edges."""
    earlier, later = _stars(support, np.arange(size, dtype=np.uint32))
    edges = sparse.csr_array((np.ones(len(earlier), bool), (earlier, later)), (size, size))
    return _without_dense_rows(edges + edges.T)[0]


def _is_wide(graph: sparse.csr_array, entries: float) -> bool:
    return _widest_level(graph.indptr, graph.indices) ** 3 > _SEPARATOR_WORK * entries


@kernel
def _widest_level(start: Ints, neighbour: Ints) -> int:
    """The most variables at one distance in a breadth-first search of each part of the graph."""
    size = len(start) - 1
    queue, seen = np.empty(size, np.int64), np.zeros(size, np.bool_)
    first = last = widest = 0
    for root in range(size):
        if not seen[root]:
            queue[last], seen[root], last = root, True, last + 1
        while first < last:
            level_end, widest = last, max(widest, last - first)
            for position in range(first, level_end):
                for k in range(start[queue[position]], start[queue[position] + 1]):
                    if not seen[neighbour[k]]:
                        queue[last], seen[neighbour[k]], last = neighbour[k], True, last + 1
            first = level_end
    return widest


def _without_dense_rows(graph: sparse.csr_array) -> tuple[sparse.csr_array, Ints, Ints]:
    """A variable that touches very many others makes ordering slow, and belongs last anyway."""
    degrees = np.diff(graph.indptr)
    dense = degrees > max(10 * np.sqrt(len(degrees)), 10 * np.median(degrees))
    kept = np.flatnonzero(~dense)
    return graph[kept][:, kept] if dense.any() else graph, kept, np.flatnonzero(dense)


def _minimum_degree(graph: sparse.csr_array) -> Ints:
    """SuperLU's. It gives its order only with a factor, so ask for one that drops every entry."""
    from scipy.sparse.linalg import spilu

    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    identity = sparse.csc_array(((graph.indices == rows) * 1.0, graph.indices, graph.indptr), graph.shape)
    settings = {"fill_factor": 1, "diag_pivot_thresh": 0, "drop_rule": "basic", "panel_size": 1, "relax": 1}
    return spilu(
        identity, 1.0, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}, **settings
    ).perm_c


def _nested_dissection(graph: sparse.csr_array) -> Ints:
    import pymetis

    edges = sparse.csr_array(graph - sparse.eye_array(graph.shape[0], dtype=np.int8))
    whole = pymetis.zero_copy_dtype()
    neighbours = pymetis.CSRAdjacency(edges.indptr.astype(whole), edges.indices.astype(whole))
    return np.asarray(pymetis.nested_dissection(neighbours, options=pymetis.Options(niter=1, seed=0))[1])


def find_panels(support: Lists, ordering: Ordering) -> tuple[Panels, Ints]:
    """The factor's panels, and each panel's parent."""
    first = _panel_starts(ordering.parent, ordering.count)
    widths = np.diff(first).astype(np.int64)
    of_column = np.arange(len(widths), dtype=np.uint32).repeat(widths)
    above = ordering.parent[first[1:] - 1]
    parent = np.where(above < 0, -1, of_column[above].astype(np.int64))
    heights = widths - 1 + ordering.count[first[1:] - 1]
    rows = Lists(np.append(0, heights.cumsum()).astype(np.uint32), np.empty(heights.sum(), np.uint32))
    _fill_rows(listed(*_stars(support, ordering.rank), len(ordering.rank)), first, parent, rows)
    return Panels(first, of_column, rows, np.append(0, (heights * widths).cumsum())), parent


@kernel
def _stars(support: Lists, rank: Indices) -> tuple[Indices, Indices]:
    """The edges from each group's first member to its others: their earlier ends, and their later ones."""
    earlier, later, count = np.empty_like(support.item), np.empty_like(support.item), 0
    for group in range(len(support.start) - 1):
        first = np.uint32(len(rank))
        for k in range(support.start[group], support.start[group + 1]):
            first = min(first, rank[support.item[k]])
        for k in range(support.start[group], support.start[group + 1]):
            if rank[support.item[k]] != first:
                earlier[count], later[count] = first, rank[support.item[k]]
                count += 1
    return earlier[:count], later[:count]


@kernel
def _elimination_tree(earlier: Lists) -> Ints:
    """Liu's algorithm, with path compression."""
    size = len(earlier.start) - 1
    parent, ancestor = np.full(size, -1), np.full(size, -1)
    for i in range(size):
        for k in range(earlier.start[i], earlier.start[i + 1]):
            j = signed(earlier.item[k])
            while j != -1 and j < i:
                following, ancestor[j] = ancestor[j], i
                if following == -1:
                    parent[j] = i
                j = following
    return parent


@kernel
def _postorder(parent: Ints) -> Ints:
    """Each subtree takes a run of places, which ends with its root. Later children stay nearer to it."""
    size = len(parent)
    subtree = np.ones(size, np.int64)
    free_below = np.empty(size + 1, np.int64)
    order = np.empty_like(parent)
    for j in range(size):
        if parent[j] >= 0:
            subtree[parent[j]] += subtree[j]
    free_below[-1] = size
    for j in range(size - 1, -1, -1):
        free_below[j] = free_below[parent[j]] - 1
        order[free_below[j]] = j
        free_below[parent[j]] -= subtree[j]
    return order


@kernel
def _column_counts(later: Lists, parent: Ints, order: Ints) -> Ints:
    """Gilbert, Ng and Peyton: each row adds 1 at the leaves of its subtree, and takes 1 where they meet."""
    size = len(parent)
    count, first_below = np.zeros(size, np.int64), np.full(size, -1)
    for place in range(size):
        j = order[place]
        count[j] = 1 if first_below[j] == -1 else 0
        while j != -1 and first_below[j] == -1:
            first_below[j], j = place, parent[j]
    latest, last_leaf, ancestor = np.full(size, -1), np.full(size, -1), np.arange(size)
    for j in order:
        for k in range(later.start[j], later.start[j + 1]):
            i = later.item[k]
            if first_below[j] <= latest[i]:
                continue
            count[j] += 1
            leaf, last_leaf[i], latest[i] = last_leaf[i], j, first_below[j]
            if leaf != -1:
                while ancestor[leaf] != leaf:
                    ancestor[leaf] = ancestor[ancestor[leaf]]
                    leaf = ancestor[leaf]
                count[leaf] -= 1
        if parent[j] != -1:
            count[parent[j]] -= 1
            ancestor[j] = parent[j]
    for j in range(size):
        if parent[j] != -1:
            count[parent[j]] += count[j]
    return count


@kernel
def _panel_starts(parent: Ints, count: Ints) -> Indices:
    """A column joins the panel that holds its child, if the zeros that this adds cost less than an update."""
    starts, panels = np.empty(len(parent) + 1, np.uint32), 0
    for j in range(len(parent)):
        joins = j > 0 and parent[j - 1] == j
        if joins:
            width, below = j - signed(starts[panels - 1]), count[j - 1] - 1
            zeros = width * (count[j] - below)
            work = zeros * (count[j] + below + width + _WORK_PER_ENTRY)
            joins = work <= _WORK_PER_UPDATE * below**2 + _WORK_PER_PANEL
        if not joins:
            starts[panels], panels = j, panels + 1
    starts[panels] = len(parent)
    return starts[: panels + 1].copy()


@kernel
def _fill_rows(later: Lists, first: Indices, parent: Ints, rows: Lists) -> None:
    """A panel's rows are its own columns, their neighbours, and its children's rows."""
    last_seen = np.full(len(later.start), -1)
    child, sibling = np.full(len(parent), -1), np.full(len(parent), -1)
    for panel in range(len(parent)):
        at = signed(rows.start[panel])
        for j in range(first[panel], first[panel + 1]):
            rows.item[at], last_seen[j], at = j, panel, at + 1
        below, source = at, child[panel]
        found = later.item[later.start[first[panel]] : later.start[first[panel + 1]]]
        while True:
            for row in found:
                if row >= first[panel] and last_seen[row] != panel:
                    rows.item[at], last_seen[row], at = row, panel, at + 1
            if source == -1:
                break
            found, source = rows.item[rows.start[source] : rows.start[source + 1]], sibling[source]
        sort_few(rows.item[below:at])
        if parent[panel] >= 0:
            sibling[panel], child[parent[panel]] = child[parent[panel]], panel
