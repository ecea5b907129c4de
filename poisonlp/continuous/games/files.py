"""Games and welfare functions in TOML. A file's keys are its constructor's keywords."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import QuadraticWelfare
from poisonlp.continuous.games.quadratic import cournot, network, quadratic
from poisonlp.continuous.games.shares import isoelastic_cournot, kelly, tullock
from poisonlp.continuous.inputs import MOST_COORDINATES, whole
from poisonlp.errors import InputError, require_choice
from poisonlp.files import PathLike, read_toml, validate

Numbers = float | list[float]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Game(_Keys):
    bounds: list[Numbers] | None = None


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
    benefits: Numbers | None = None
    curvature: Numbers | None = None


class _Welfare(_Keys):
    linear: list[float] | None = None
    quadratic: list[list[float]] | None = None
    constant: float | None = None


def _quadratic(matrix: Any = None, entries: list[list[float]] | None = None, **keys: Any) -> Game:
    if (matrix is None) == (entries is None):
        raise InputError("give either the key 'matrix' or, for a sparse one, 'entries'")
    if entries is not None:
        from scipy.sparse import csr_array

        if not entries or any(len(entry) != 3 or entry[0] % 1 or entry[1] % 1 for entry in entries):
            raise InputError(
                "entries must each be [row, column, value], with rows and columns numbered from 1"
            )
        rows, columns = (
            [whole("entries: a row or column", int(entry[at]), 1, MOST_COORDINATES) - 1 for entry in entries]
            for at in (0, 1)
        )
        size = len(keys["linear"]) if isinstance(keys["linear"], list) else 0
        size = max(size, max(rows) + 1, max(columns) + 1)
        matrix = csr_array(([entry[2] for entry in entries], (rows, columns)), shape=(size, size))
    return quadratic(matrix, **keys)


def _network(
    edges: Any, nodes: Any = (), directed: bool = False, header: bool | None = None, **keys: Any
) -> Game:
    from poisonlp.continuous.games.edges import link, read_edges

    if isinstance(edges, Path):
        edges = read_edges(edges, header, [*map(str, nodes)])
    else:
        edges = [[*map(str, edge[:2]), *edge[2:]] for edge in edges]
    links, names = link(edges, map(str, nodes), directed)
    return replace(network(links, **keys), names=names)


_KINDS: dict[str, tuple[type[_Game], Callable[..., Game]]] = {
    "cournot": (_Cournot, cournot),
    "isoelastic-cournot": (_Isoelastic, isoelastic_cournot),
    "tullock": (_Tullock, tullock),
    "kelly": (_Kelly, kelly),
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
    validate(schema, keys, path)
    sources = [Path(path)]
    if isinstance(keys.get("edges"), str):
        keys["edges"] = Path(path).parent / keys["edges"]
        sources.append(keys["edges"])
    return replace(_built(build, keys, path), sources=tuple(sources))


def read_welfare(path: PathLike) -> QuadraticWelfare:
    """Read the keys of `QuadraticWelfare` from a TOML file."""
    validate(_Welfare, keys := read_toml(path), path)
    return _built(QuadraticWelfare, keys, path)


def _built(build: Callable[..., Any], keys: dict[str, Any], path: PathLike) -> Any:
    try:
        return build(**keys)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
