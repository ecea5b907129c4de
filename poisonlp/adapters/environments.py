"""Playing Gymnasium and PettingZoo environments."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from poisonlp.adapters.recording import Move, Step, record
from poisonlp.adapters.spaces import action_mask, is_discrete, legal_actions
from poisonlp.data.labels import label
from poisonlp.errors import InputError

Policy = Callable[[Any, Any], Any]
StateOf = Callable[[Any, Any], object]

_LONE_AGENT = "agent"


class _Agents:
    """Chooses the agents' moves, and holds the seed of the environment."""

    def __init__(self, spaces: Mapping[Any, Any], policy: Policy | None, seed: int) -> None:
        self.spaces, self.policy = spaces, policy
        self.names = [str(agent) for agent in spaces]
        self._seed, *seeds = np.random.SeedSequence(seed).generate_state(len(spaces) + 1).tolist()
        for (agent, space), own_seed in zip(spaces.items(), seeds, strict=True):
            if not is_discrete(space):
                raise InputError(f"the actions of {agent} must be Discrete, not {space}")
            space.seed(own_seed)

    def reset(self, env: Any, episode: int) -> Any:
        """Later episodes go on with the first one's random numbers."""
        return env.reset(seed=None if episode else self._seed)

    def move(self, agent: Any, observation: Any, info: Any) -> Move:
        space, mask = self.spaces[agent], action_mask(observation, info)
        legal = legal_actions(space, mask)
        if self.policy is None:
            allowed = None if mask is None else np.asarray(mask, bool).astype(np.int8)
            return Move(int(space.sample(allowed)), legal)
        action = np.asarray(self.policy(agent, observation))
        if action.size != 1 or action.item() not in legal_actions(space, None):
            raise InputError(f"the policy gave {agent} the action {action}, which is not in {space}")
        return Move(int(action.item()), legal)


def collect_gymnasium(
    env: Any,
    episodes: int,
    *,
    state: Callable[[Any], object] | None = None,
    policy: Callable[[Any], Any] | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Play an environment with discrete actions.

    state: labels an observation. By default the observation is its own label.
    policy: gives the action for an observation. By default it is uniform over those that the mask allows.
    steps: cuts episodes short.
    """
    choose = None if policy is None else lambda _, observation: policy(observation)
    agents = _Agents({_LONE_AGENT: env.action_space}, choose, seed)

    def state_of(observation: Any) -> str:
        return label(observation if state is None else state(observation))

    def play(episode: int) -> Iterator[Step]:
        observation, info = agents.reset(env, episode)
        after, terminated, truncated = state_of(observation), False, False
        while not (terminated or truncated):
            before, move = after, agents.move(_LONE_AGENT, observation, info)
            observation, reward, terminated, truncated, info = env.step(move.action)
            after = state_of(observation)
            yield Step(before, {_LONE_AGENT: move}, [reward], after, terminated)

    return record(play, agents.names, episodes, steps)


def collect_pettingzoo(
    env: Any,
    episodes: int,
    *,
    state: StateOf | None,
    policy: Policy | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Play a parallel environment, which gives a wide log, or an AEC one, which gives a turn-based log.

    state: `state(env, observations)` labels the state, given every agent's observation. It must be all that
        the players know, and say whose turn it is. None means one state, or one for each mover.
    policy: `policy(agent, observation)` gives an action. By default it is uniform over those that the
        agent's mask allows.
    steps: cuts episodes short.
    """
    agents = _Agents({agent: env.action_space(agent) for agent in env.possible_agents}, policy, seed)
    turn_based = hasattr(env, "agent_iter")

    def play(episode: int) -> Iterator[Step]:
        if turn_based:
            return _play_in_turns(env, agents, state, episode)
        return _play_in_parallel(env, agents, state, episode)

    return record(play, agents.names, episodes, steps, turn_based=turn_based)


def _play_in_parallel(env: Any, agents: _Agents, state: StateOf | None, episode: int) -> Iterator[Step]:
    def state_of(observations: Any) -> str | None:
        return None if state is None else label(state(env, observations))

    observations, infos = agents.reset(env, episode)
    if set(env.agents) != set(agents.spaces):
        raise InputError("every agent must act at every step, but some are absent at the start")
    after, over = state_of(observations), False
    while not over:
        before = after
        moves = {agent: agents.move(agent, observations[agent], infos.get(agent)) for agent in agents.spaces}
        actions = {agent: move.action for agent, move in moves.items()}
        observations, rewards, terminated, truncated, infos = env.step(actions)
        stopped = [terminated[agent] or truncated[agent] for agent in moves]
        over = any(stopped)
        if over and not all(stopped):
            raise InputError("every agent must act at every step, but some left before the others")
        after = state_of(observations)
        named = dict(zip(agents.names, moves.values(), strict=True))
        yield Step(before, named, [rewards[agent] for agent in moves], after, all(terminated.values()))


def _play_in_turns(env: Any, agents: _Agents, state: StateOf | None, episode: int) -> Iterator[Step]:
    def state_now() -> str:
        if state is None:
            return str(env.agent_selection)
        return label(state(env, {agent: env.observe(agent) for agent in env.agents}))

    def stopped(agent: Any) -> bool:
        return env.terminations[agent] or env.truncations[agent]

    agents.reset(env, episode)
    after, over = state_now(), False
    while not over:
        before, mover = after, env.agent_selection
        move = agents.move(mover, env.observe(mover), env.infos[mover])
        env.step(move.action)
        # These are the rewards of this move alone, where last() gives all since the agent's previous one.
        rewards = [env.rewards.get(agent, 0) for agent in agents.spaces]
        over = all(map(stopped, env.agents))
        # An agent that is out before the others takes one empty step to leave.
        while not over and stopped(env.agent_selection):
            env.step(None)
        after = state_now()
        yield Step(before, {str(mover): move}, rewards, after, over and all(env.terminations.values()))
