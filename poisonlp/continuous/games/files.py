"""Games and welfare functions in TOML. A file's keys are its constructor's keywords."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.logit import logit_bertrand
from poisonlp.continuous.games.networks import network
from poisonlp.continuous.games.objectives import QuadraticWelfare
from poisonlp.continuous.games.quadratic import cournot, quadratic
from poisonlp.continuous.games.shares import isoelastic_cournot, kelly, tullock
from poisonlp.continuous.inputs import MOST_COORDINATES, whole
from poisonlp.continuous.numerics.matrices import Table
from poisonlp.errors import InputError, require_choice
from poisonlp.files import PathLike, read_toml, validate

Numbers = float | list[float]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Rows(_Keys):
    matrix: list[list[float]] | list[float]
    limits: Numbers


class _Game(_Keys):
    bounds: list[Numbers] | None = None
    constraints: dict[str, object] | None = None
    equalities: dict[str, object] | None = None


class _Cournot(_Game):
    a: float
    b: float
    costs: Numbers
    players: int | None = None


class _Costly(_Game):
    curvature: Numbers | None = None
    powers: Numbers | None = None
    players: int | None = None


class _Isoelastic(_Costly):
    scale: float
    elasticity: float
    costs: Numbers


class _Tullock(_Costly):
    a: float | None = None
    prizes: Numbers | None = None
    costs: Numbers | None = None


class _Kelly(_Game):
    values: Numbers
    a: float | None = None
    players: int | None = None


class _Logit(_Game):
    qualities: Numbers
    costs: Numbers
    mu: float
    outside: float | None = None
    players: int | None = None


class _Quadratic(_Game):
    matrix: list[list[float]] | None = None
    entries: list[list[float]] | None = None
    linear: Numbers
    sizes: list[int] | None = None


class _Network(_Game):
    edges: str | list[list[str | int | float]]
    spillover: float
    nodes: list[str | int] | None = None
    directed: bool | None = None
    header: bool | None = None
    weighted: bool | None = None
    benefits: Numbers | None = None
    curvature: Numbers | None = None


class _Welfare(_Keys):
    linear: list[float] | None = None
    quadratic: list[list[float]] | None = None
    constant: float | None = None


def _quadratic(matrix: Table | None = None, entries: list[list[float]] | None = None, **keys: Any) -> Game:
    if (matrix is None) == (entries is None):
        raise InputError("give either the key 'matrix' or, for a sparse one, 'entries'")
    return quadratic(matrix if entries is None else _sparse(entries, np.size(keys["linear"])), **keys)


def _sparse(entries: list[list[float]], least_size: int) -> Table:
    from scipy.sparse import csr_array

    if not entries or any(len(entry) != 3 or entry[0] % 1 or entry[1] % 1 for entry in entries):
        raise InputError("entries must each be [row, column, value], with rows and columns numbered from 1")
    rows, columns = (
        [whole("entries: a row or column", int(entry[at]), 1, MOST_COORDINATES) - 1 for entry in entries]
        for at in (0, 1)
    )
    size = max(least_size, max(rows) + 1, max(columns) + 1)
    return csr_array(([entry[2] for entry in entries], (rows, columns)), shape=(size, size))


def _network(
    edges: Path | list[list[str | float]],
    nodes: Sequence[str | int] = (),
    directed: bool = False,
    header: bool | None = None,
    weighted: bool = True,
    **keys: Any,
) -> Game:
    from poisonlp.continuous.games.graphs import link

    if isinstance(edges, Path):
        from poisonlp.continuous.games.edges import read_edges

        links, names = link(read_edges(edges, header, [*map(str, nodes)]), map(str, nodes), directed)
    else:
        links, names = link([[*map(str, edge[:2]), *edge[2:]] for edge in edges], map(str, nodes), directed)
    return replace(network(links, weight="weight" if weighted else None, **keys), names=names)


_KINDS: dict[str, tuple[type[_Game], Callable[..., Game]]] = {
    "cournot": (_Cournot, cournot),
    "isoelastic-cournot": (_Isoelastic, isoelastic_cournot),
    "tullock": (_Tullock, tullock),
    "kelly": (_Kelly, kelly),
    "logit-bertrand": (_Logit, logit_bertrand),
    "quadratic": (_Quadratic, _quadratic),
    "network": (_Network, _network),
}


def read_game(path: PathLike) -> Game:
    """Read a game from a TOML file. An edge list is found relative to that file."""
    keys = read_toml(path)
    if "kind" not in keys:
        raise InputError(f"{path}: key 'kind' is missing; it is one of {', '.join(_KINDS)}")
    require_choice(f"{path}: key 'kind'", kind := keys.pop("kind"), _KINDS)
    schema, build = _KINDS[kind]
    tables = {name: keys[name] for name in ("constraints", "equalities") if name in keys}
    for name, table in tables.items():
        _check_rows(table, schema, f"{path}: [{name}]")
    validate(schema, keys, path)
    sources = [Path(path)]
    if isinstance(keys.get("edges"), str):
        keys["edges"] = Path(path).parent / keys["edges"]
        sources.append(keys["edges"])
    with _blaming(path):
        game = build(**keys | {name: (table["matrix"], table["limits"]) for name, table in tables.items()})
        game.require_feasible()
    return replace(game, sources=tuple(sources))


def _check_rows(table: object, schema: type[_Game], place: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a table with the keys 'matrix' and 'limits'")
    for key in table.keys() - _Rows.model_fields.keys():
        if key in schema.model_fields:
            raise InputError(f"{place}: the key {key!r} belongs to the game; move it above this table")
    validate(_Rows, table, place)


def read_welfare(path: PathLike) -> QuadraticWelfare:
    """Read the keys of `QuadraticWelfare` from a TOML file."""
    validate(_Welfare, keys := read_toml(path), path)
    with _blaming(path):
        return QuadraticWelfare(**keys)


@contextmanager
def _blaming(place: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
