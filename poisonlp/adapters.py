"""Logs from other packages' objects. None of those packages is imported here.

Episodes come back as a wide polars dataframe, to save or to pass to `load`. Payoff arrays come back as a
table that `load` treats like an .nfg file: known exactly, so with no radii and no range by default.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from poisonlp.data.labels import as_text
from poisonlp.data.nfg import Payoffs
from poisonlp.errors import InputError
from poisonlp.markov.validation import floats, require_size

MAX_STEPS = 100_000


def from_episodes(
    *,
    actions: Iterable[ArrayLike],
    rewards: Iterable[ArrayLike],
    states: Iterable[ArrayLike] | None = None,
    terminated: ArrayLike | None = None,
    players: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Each argument has one entry for each episode, and episodes may differ in length.

    An episode of T steps has actions and rewards of shape (T,) or (T, n), and T or T + 1 states; a state
    may be a vector. `terminated` says whether each episode ended, or was only cut short.
    """
    moves, payments = _episodes("actions", actions), _episodes("rewards", rewards)
    lengths = np.array([len(episode) for episode in moves])
    if [len(episode) for episode in payments] != lengths.tolist():
        raise InputError("actions and rewards must have the same episodes, of the same lengths")
    ends = lengths.cumsum()
    rows = np.arange(ends[-1])
    episode = np.repeat(np.arange(len(lengths)), lengths)
    columns: dict[str, Any] = {"episode": episode, "step": rows - (ends - lengths)[episode]}
    if states is not None:
        visits = _episodes("states", states)
        extra = len(visits[0]) - lengths[0]
        if extra not in (0, 1) or [len(visit) - extra for visit in visits] != lengths.tolist():
            raise InputError("states must have T entries in every episode of T steps, or T + 1 in every one")
        labels = _labels(np.concatenate(visits))
        columns["state"] = labels[rows + extra * episode]
        if extra:
            columns["next_state"] = labels[rows + episode + 1]
    joint, paid = (np.concatenate(arrays).reshape(len(rows), -1) for arrays in (moves, payments))
    names = list(players or range(1, joint.shape[1] + 1))
    if len(names) != joint.shape[1] or paid.shape[1] not in (len(names), 1 if len(names) == 2 else -1):
        raise InputError(
            f"{joint.shape[1]} actions and {paid.shape[1]} rewards a step do not fit {len(names)} players"
        )
    for role, values in (("action", joint), ("reward", floats("rewards", paid))):
        columns |= {f"{role}_{name}": column for name, column in zip(names, values.T, strict=False)}
    if terminated is not None:
        if np.shape(terminated) != lengths.shape:
            raise InputError(f"terminated must have one flag for each of the {len(lengths)} episodes")
        columns["terminated"] = np.asarray(terminated, bool)[episode] & (rows + 1 == ends[episode])
    return pl.DataFrame(columns)


def _episodes(name: str, episodes: Iterable[ArrayLike]) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(episode) for episode in episodes]
    except ValueError as error:
        raise InputError(f"{name}: every step of an episode must have the same shape") from error
    if not arrays or any(
        not array.ndim or not len(array) or array.shape[1:] != arrays[0].shape[1:] for array in arrays
    ):
        raise InputError(f"{name} must hold episodes, each an array of one or more steps of one shape")
    return arrays


def _labels(values: np.ndarray) -> pl.Series:
    if values.ndim == 1:
        return pl.Series(values.tolist() if values.dtype == object else values)
    vectors = pl.Series(values.reshape(len(values), -1))
    return pl.select(as_text(pl.lit(vectors), vectors.dtype)).to_series()


def _label(value: Any) -> str:
    if isinstance(value, Mapping | tuple | list):
        return " ".join(map(_label, value.values() if isinstance(value, Mapping) else value))
    return " ".join(str(item) for item in np.ravel(value).tolist())


def _flat(values: Any) -> np.ndarray:
    """A space's values, which nest as the space does, with one row a step."""
    if isinstance(values, Mapping | tuple):
        return np.column_stack(
            [_flat(part) for part in (values.values() if isinstance(values, Mapping) else values)]
        )
    return np.asarray(values)


def from_minari(dataset: Any, state: Callable[[Any], Any] | None = None) -> pl.DataFrame:
    """A Minari dataset of one agent. `state` maps an observation, as an array, to a discrete label."""
    states, actions, rewards, terminated = [], [], [], []
    for episode in dataset.iterate_episodes():
        seen, moves = _flat(episode.observations), _flat(episode.actions)
        states.append(seen if state is None else [_label(state(observation)) for observation in seen])
        actions.append(moves if moves.ndim == 1 else [_label(move) for move in moves])
        rewards.append(episode.rewards)
        terminated.append(episode.terminations[-1])
    return from_episodes(states=states, actions=actions, rewards=rewards, terminated=terminated)


def collect_pettingzoo(
    env: Any,
    episodes: int,
    *,
    state: Callable[[Any, Any], Any] | None,
    policy: Callable[[str, Any], Any] | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Play a parallel environment. `state(env, observations)` labels the state; None means there is one.

    `policy(agent, observation)` gives an action, by default a uniform one. `steps` cuts episodes short.
    """
    agents = list(env.possible_agents)

    def step(joint: list[Any]) -> tuple[Any, list[float], bool, bool]:
        observations, rewards, ended, cut, _ = env.step(dict(zip(agents, joint, strict=True)))
        if len({agent in ended and not (ended[agent] or cut[agent]) for agent in agents}) > 1:
            raise InputError("every agent must act at every step, but some left before the others")
        return (
            observations,
            [rewards[agent] for agent in agents],
            all(ended.values()),
            any(cut.values()) or any(ended.values()),
        )

    return _collect(
        env,
        {agent: env.action_space(agent) for agent in agents},
        step,
        partial(state, env) if state else None,
        (lambda seen: [policy(agent, seen[agent]) for agent in agents]) if policy else None,
        episodes,
        steps,
        seed,
    )


def collect_gymnasium(
    env: Any,
    episodes: int,
    *,
    state: Callable[[Any], Any] | None = None,
    policy: Callable[[Any], Any] | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Play an environment with discrete actions. `state(observation)` defaults to the observation."""

    def step(joint: list[Any]) -> tuple[Any, list[float], bool, bool]:
        observation, reward, ended, cut, _ = env.step(joint[0])
        return observation, [reward], ended, cut

    choose = policy and (lambda observation: [policy(observation)])
    return _collect(env, {"agent": env.action_space}, step, state or _label, choose, episodes, steps, seed)


def _collect(
    env: Any,
    spaces: dict[str, Any],
    step: Any,
    state: Any,
    policy: Any,
    episodes: int,
    steps: int | None,
    seed: int,
) -> pl.DataFrame:
    reset_seed, *seeds = np.random.SeedSequence(seed).generate_state(len(spaces) + 1).tolist()
    for (agent, space), own_seed in zip(spaces.items(), seeds, strict=True):
        if type(space).__name__ != "Discrete":
            raise InputError(f"the actions of {agent} must be Discrete, not {space}")
        space.seed(own_seed)
    states, actions, rewards, terminated = [], [], [], []
    for episode in range(episodes):
        observed, _ = env.reset(seed=None if episode else reset_seed)
        visits, moves, payments = [state and _label(state(observed))], [], []
        for length in count(1):
            moves.append(policy(observed) if policy else [space.sample() for space in spaces.values()])
            observed, paid, ended, cut = step(moves[-1])
            payments.append(paid)
            visits.append(state and _label(state(observed)))
            if ended or cut or length == steps:
                break
            if steps is None and length == MAX_STEPS:
                raise InputError(f"an episode is still running after {MAX_STEPS:,} steps; give `steps`")
        states.append(visits)
        actions.append(moves)
        rewards.append(payments)
        terminated.append(ended)
    return from_episodes(
        states=state and states,
        actions=actions,
        rewards=rewards,
        terminated=terminated,
        players=list(map(str, spaces)),
    )


def from_payoffs(
    payoffs: ArrayLike, players: Sequence[str] | None = None, actions: Sequence[Sequence[str]] | None = None
) -> Payoffs:
    """One array (A_1, ..., A_n) for each player. Unless named, players count from 1 and actions from 0."""
    arrays = floats("payoffs", payoffs)
    if arrays.ndim < 2 or len(arrays) != arrays.ndim - 1 or not arrays.size:
        raise InputError(f"payoffs must have shape (n, A_1, ..., A_n), not {arrays.shape}")
    players = players or [str(number + 1) for number in range(len(arrays))]
    actions = actions or [list(map(str, range(size))) for size in arrays.shape[1:]]
    if (len(players), *map(len, actions)) != arrays.shape:
        raise InputError(f"the names of the players and actions do not fit payoffs of shape {arrays.shape}")
    frame = Payoffs.tabulate(arrays.T.reshape(-1, len(arrays)), players, actions)
    return Payoffs("payoffs", frame.lazy(), tuple(frame.columns))


def from_nashpy(game: Any) -> Payoffs:
    return from_payoffs(game.payoff_matrices, ["row", "column"])


def from_openspiel(game: Any) -> Payoffs:
    """A one-shot simultaneous game, such as a matrix or tensor game."""
    start, players = game.new_initial_state(), range(game.num_players())
    if not start.is_simultaneous_node() or game.max_game_length() != 1:
        raise InputError(f"{game} is not a one-shot simultaneous game")
    legal = [start.legal_actions(player) for player in players]
    shape = tuple(map(len, legal))
    require_size((1, 1, *shape))
    payoffs = np.empty((math.prod(shape), len(shape)))
    for index, joint in enumerate(product(*legal)):
        end = start.clone()
        end.apply_actions(list(joint))
        payoffs[index] = end.returns()
    names = [[start.action_to_string(player, action) for action in legal[player]] for player in players]
    return from_payoffs(payoffs.T.reshape(-1, *shape), list(map(str, players)), names)


def to_payoffs(result: Any) -> np.ndarray:
    """The poisoned game of a one-shot result, (n, A_1, ..., A_n): for example `nashpy.Game(*payoffs)`."""
    means = result.mean_rewards
    if means.shape[:2] != (1, 1):
        raise InputError("payoff arrays hold a game with one step and one state")
    return np.moveaxis(means[0, 0], -1, 0)
