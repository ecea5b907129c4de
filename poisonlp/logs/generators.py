"""Seeded synthetic logs, each written with a problem file that solves as it stands."""

import inspect
import json
import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Floats, Ints
from poisonlp.checks import number, require_whole
from poisonlp.data.formats import check_table_path, write_frame
from poisonlp.data.layout import MAX_PLAYERS
from poisonlp.errors import InputError, require_choice
from poisonlp.files import PathLike, atomic_write, check_output
from poisonlp.markov.model.limits import require_grid
from poisonlp.options.declaration import declared
from poisonlp.options.solving import Settings

MAX_ROWS = 200_000_000
MARGIN = 0.05
_LOW, _HIGH = -1, 1
_SUCCESSORS = 5
_MARK = "# Written by poisonlp generate"


@dataclass(frozen=True)
class Generated:
    """The files written. `target` is None where the problem file holds it."""

    log: Path
    problem: Path
    target: Path | None
    rows: int


@dataclass(frozen=True, eq=False)
class _Task:
    """A game that is the same at every step, so a cell is a state and a joint action.

    means: (S, A_1, ..., A_n, n). successors, chances: (cells, k). target: (n,), or (S, n) if it varies.
    noise: how far a reward may lie from its mean. states: their names, if they are not just numbered.
    """

    means: Floats
    successors: Ints
    chances: Floats
    target: Ints
    steps: int
    actions: list[str]
    noise: float = 0.25
    states: list[str] | None = None

    @property
    def cells(self) -> int:
        return len(self.successors)

    @property
    def joint_actions(self) -> int:
        return self.cells // len(self.means)


def _random(
    random: np.random.Generator, steps: int = 3, states: int = 3, players: int = 2, actions: int = 2
) -> _Task:
    """A seed must give the same log in every version, so the order of the draws must not change."""
    shape = (states, *[actions] * players)
    require_grid((steps, *shape))
    cells, reach = math.prod(shape), min(states, _SUCCESSORS)
    # Each cell leads to a run of states, and the runs are spread evenly so that every state is visited.
    successors = (random.permutation(cells)[:, None] + np.arange(reach)) % states
    chances = random.dirichlet(np.full(reach, 2.0), cells)
    means = random.uniform(-0.5, 0.5, (*shape, players))
    names = [f"a{action}" for action in range(actions)]
    return _Task(means, successors, chances, random.integers(actions, size=players), steps, names)


def _repeated(random: np.random.Generator, steps: int = 3, players: int = 2, actions: int = 2) -> _Task:
    return _random(random, steps, 1, players, actions)


def _grid(
    random: np.random.Generator, steps: int = 2, width: int = 2, height: int = 2, slip: float = 0.1
) -> _Task:
    # It brings SciPy, which takes longer to import than a small log takes to write.
    from poisonlp.markov.synthetic import MOVES, grid_game

    require_grid((steps, (width * height) ** 2, len(MOVES), len(MOVES)))
    squares = [f"x{x}y{y}" for y in range(height) for x in range(width)]
    states = [f"{first} {second}" for first in squares for second in squares]
    return _Task(*grid_game(width, height, slip), steps=steps, actions=list(MOVES), states=states)


def _worst_case(random: np.random.Generator, steps: int = 1, players: int = 2, actions: int = 2) -> _Task:
    """Each player earns the least for the target action and the most for any other."""
    task = _repeated(random, steps, players, actions)
    _, *own_actions = np.indices(task.means.shape[:-1])
    means = np.where(np.stack(own_actions, axis=-1) == 0, float(_LOW), float(_HIGH))
    return replace(task, means=means, target=np.zeros(players, int), noise=0)


KINDS: dict[str, Callable[..., _Task]] = {
    "random": _random,
    "grid": _grid,
    "repeated": _repeated,
    "worst-case": _worst_case,
}


def generate(
    kind: str, out: PathLike, *, seed: int = 0, episodes: int | None = None, **sizes: float | None
) -> Generated:
    """Write a log of uniform play, and its problem file beside it.

    Parameters
    ----------
    kind : "random", "repeated", "grid" or "worst-case".
    out : the log to write. Its suffix chooses the format.
    seed : the same seed gives the same log.
    episodes : by default, enough for the attack to be provably feasible.
    sizes : steps; players and actions (all kinds but grid); states (random); width, height and slip (grid).
    """
    require_choice("kind", kind, KINDS)
    given = {name: value for name, value in sizes.items() if value is not None}
    _check_sizes(kind, given)
    require_whole("seed", seed, least=0)
    if episodes is not None:
        require_whole("episodes", episodes, least=1)

    random = np.random.default_rng(seed)
    task = KINDS[kind](random, **given)
    episodes = episodes or _enough_episodes(task)
    if (rows := episodes * task.steps) > MAX_ROWS:
        raise InputError(
            f"{rows:,} rows are past the limit of {MAX_ROWS:,}; give fewer episodes or a smaller game"
        )

    out = Path(out)
    log = out.with_suffix(".csv") if out.suffix.lower() == ".toml" else out
    check_table_path(log)
    table = log.with_suffix(".target.csv") if task.target.ndim > 1 else None
    files = Generated(log, log.with_suffix(".toml"), table, rows)
    _check_companions(files, named=out)

    origin = ", ".join([kind, f"seed {seed}", *(f"{name} {value}" for name, value in given.items())])
    # No file takes its name until all are complete.
    with ExitStack() as drafts:
        draft = drafts.enter_context(atomic_write(files.problem))
        draft.write_text(_problem_text(task, files, origin), encoding="utf-8")
        if table:
            draft = drafts.enter_context(atomic_write(table))
            _labelled(task, np.arange(len(task.target)), task.target.T).write_csv(draft)
        draft = drafts.enter_context(atomic_write(log))
        write_frame(_log_of(task, _play(task, episodes, random), random), draft)
    return files


def _check_sizes(kind: str, sizes: dict[str, float]) -> None:
    _, *accepted = inspect.signature(KINDS[kind]).parameters
    for name, value in sizes.items():
        if name not in accepted:
            raise InputError(f"a {kind} log takes {', '.join(accepted)} and episodes, not {name}")
        if name == "slip":
            number(name, value, least=0, below=1)
        else:
            require_whole(name, value, least=1)
        if name == "players":
            number(name, value, below=MAX_PLAYERS + 1)


def _check_companions(files: Generated, named: Path) -> None:
    """Only a log that the caller named, or the files of an earlier run, may be replaced."""
    companions = [files.problem]
    if files.log != named:
        companions.append(files.log)
    if files.target:
        companions.append(files.target)
    for path in companions:
        check_output(path)
    if files.problem.exists() and files.problem.read_bytes().startswith(_MARK.encode()):
        return
    for path in companions:
        if path.exists():
            raise InputError(f"{path}: this exists and was not generated; name another file to write")


def _problem_text(task: _Task, files: Generated, origin: str) -> str:
    keys: dict[str, Any] = {
        "data": files.log.name,
        "target": files.target.name if files.target else [task.actions[action] for action in task.target],
        "reward_range": [_LOW, _HIGH],
        "margin": MARGIN,
    }
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items()]
    return f"{_MARK}: {origin}.\n" + "".join(lines)


def _enough_episodes(task: _Task) -> int:
    """Enough for the feasibility theorem's count, even in the state that uniform play visits least."""
    width, delta = _HIGH - _LOW, declared(Settings)["delta"].default
    needed = (width * (task.steps + 1) / (width - MARGIN)) ** 2 * math.log(task.steps * task.cells / delta)
    # Visits are random, so they are given five standard deviations to spare.
    wanted = needed + 5 * math.sqrt(needed) + 10
    return math.ceil(wanted / _least_share(task) / len(task.means)) * task.cells


def _least_share(task: _Task) -> float:
    """The least probability of any state at any step."""
    states = len(task.means)
    shares = np.full(states, 1 / states)
    least = 1 / states
    for _ in range(task.steps - 1):
        by_cell = np.repeat(shares, task.joint_actions) / task.joint_actions
        shares = np.bincount(task.successors.ravel(), (by_cell[:, None] * task.chances).ravel(), states)
        least = min(least, shares.min())
    return least


def _play(task: _Task, episodes: int, random: np.random.Generator) -> Ints:
    """The cell of each row. Starts and joint actions are dealt out evenly, in a random order."""
    thresholds = task.chances.cumsum(axis=1)[:, :-1]
    played = np.empty((episodes, task.steps), np.int32)
    states = random.permutation(episodes) % len(task.means)
    for step in range(task.steps):
        cells = states * task.joint_actions + random.permutation(episodes) % task.joint_actions
        played[:, step] = cells
        draws = random.random(episodes)
        branches = np.zeros(episodes, np.intp)
        for threshold in thresholds.T:
            branches += draws > threshold.take(cells)
        states = task.successors[cells, branches]
    return played.ravel()


def _log_of(task: _Task, cells: Ints, random: np.random.Generator) -> pl.LazyFrame:
    rewards = []
    for player, means in enumerate(task.means.reshape(task.cells, -1).T, 1):
        noisy = means.take(cells) + random.uniform(-task.noise, task.noise, len(cells))
        # Adding 0 turns -0 into 0.
        rewards.append(pl.Series(f"reward_{player}", noisy.round(3) + 0.0))
    states, *actions = np.unravel_index(np.arange(task.cells), task.means.shape[:-1])
    row = pl.int_range(pl.len())
    episode, step = (row // task.steps).alias("episode"), (row % task.steps).alias("step")
    plays = _labelled(task, states, actions)[cells]
    return plays.lazy().select(episode, step, pl.all()).with_columns(rewards)


def _labelled(task: _Task, states: Ints, actions: Iterable[Ints]) -> pl.DataFrame:
    columns = {"state": _named(task.states, states) if task.states else pl.Series(states, dtype=pl.Int32)}
    for player, own in enumerate(actions, 1):
        columns[f"action_{player}"] = _named(task.actions, own)
    return pl.DataFrame(columns)


def _named(names: list[str], places: Ints) -> pl.Series:
    return pl.Series(names, dtype=pl.Enum(names))[places]
