"""Minari datasets of one agent as logs, and a poisoned log as a dataset again."""

import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from poisonlp.adapters.episodes import from_episodes, labels_of
from poisonlp.adapters.spaces import action_mask, is_discrete, legal_actions, spelt
from poisonlp.arrays import Floats
from poisonlp.checks import floats, require_all
from poisonlp.data.labels import label
from poisonlp.errors import InputError, import_extra

# What a copy keeps of a dataset's metadata. Minari works out the rest.
_KEPT = (
    "algorithm_name",
    "author",
    "author_email",
    "code_permalink",
    "eval_env_spec",
    "num_episodes_average_score",
    "ref_max_score",
    "ref_min_score",
    "requirements",
)


def from_minari(dataset: Any, state: Callable[[Any], object] | None = None) -> pl.DataFrame:
    """A Minari dataset of one agent. `state` maps an observation, as the environment gave it, to a label.

    For Discrete actions, `legal_actions` lists those that each step's action mask allows, or else all.
    """
    states, actions, rewards, terminated, legal = [], [], [], [], []
    for episode in dataset.iterate_episodes():
        if state is None:
            states.append(_by_step(episode.observations))
        else:
            states.append(np.array([label(state(seen)) for seen in _unstacked(episode.observations)]))
        actions.append(_by_step(episode.actions))
        rewards.append(episode.rewards)
        terminated.append(episode.terminations[-1])
        if is_discrete(dataset.action_space):
            legal += _legal_by_step(dataset.action_space, episode)
    moves = [steps if steps.ndim == 1 else labels_of(steps).to_numpy() for steps in actions]
    frame = from_episodes(states=states, actions=moves, rewards=rewards, terminated=terminated)
    return frame.with_columns(legal_actions=pl.Series(legal)) if legal else frame


def to_minari(poisoned: Any, dataset: Any, dataset_id: str) -> Any:
    """Save a copy of a dataset with other rewards among the local Minari datasets, and return it.

    Parameters
    ----------
    poisoned : the frame that `from_minari(dataset)` gave, with new rewards, as `Log.poisoned` returns it.
    dataset : the clean dataset, which is not changed.
    dataset_id : the copy's name, such as "taxi/poisoned-v0". A dataset that exists is never replaced.
    """
    minari = import_extra("minari", "adapters")
    folder = _new_folder(dataset_id)
    records = list(dataset.storage.get_episode_metadata(dataset.episode_indices))
    rewards = _rewards_by_episode(poisoned, [int(record["total_steps"]) for record in records])
    metadata = dataset.storage.metadata
    try:
        # Minari warns of each piece of metadata that it is not given, and that is copied below.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            copy = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                env=dataset.spec.env_spec,
                observation_space=dataset.observation_space,
                action_space=dataset.action_space,
                description=f"A copy of {dataset.id} with poisoned rewards.",
                data_format=metadata["data_format"],
                # Compressing an image again would change it, and so the state.
                jpeg_encoding=False,
            )
        copy.storage.update_episodes(_buffers(dataset, records, rewards))
        copy.storage.update_metadata({key: metadata[key] for key in _KEPT if key in metadata})
        copy = minari.load_dataset(dataset_id)
        for episode, wanted in zip(copy.iterate_episodes(), rewards, strict=True):
            if not np.array_equal(episode.rewards, wanted):
                raise InputError(f"{dataset_id}: rewards did not read back as written, so nothing was saved")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return copy


def _new_folder(dataset_id: str) -> Path:
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        parse_dataset_id(dataset_id)
    except (TypeError, ValueError) as error:
        raise InputError(f"dataset_id must look like 'taxi/poisoned-v0', not {dataset_id!r}") from error
    folder = Path(get_dataset_path(dataset_id))
    if folder.exists():
        raise InputError(f"{dataset_id}: this Minari dataset exists; name another to write")
    return folder


def _rewards_by_episode(poisoned: Any, lengths: list[int]) -> list[Floats]:
    frame = nw.from_native(poisoned, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or not {"episode", "step", "reward_1"} <= set(frame.columns):
        raise InputError("poisoned must be a dataframe with from_minari's columns episode, step and reward_1")
    frame = frame.sort("episode", "step")
    steps = np.concatenate([np.arange(length) for length in lengths])
    if not np.array_equal(frame["step"].to_numpy(), steps):
        raise InputError(
            f"poisoned must have a row for each of the {len(steps):,} steps in the dataset's "
            f"{len(lengths):,} episodes; was it made from another dataset?"
        )
    rewards = floats("reward_1", frame["reward_1"].to_numpy())
    require_all("reward_1", np.isfinite(rewards), rewards, "a finite number")
    return np.split(rewards, np.cumsum(lengths)[:-1])


def _buffers(dataset: Any, records: list[dict[str, Any]], rewards: list[Floats]) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer

    for episode, record, new in zip(dataset.iterate_episodes(), records, rewards, strict=True):
        yield EpisodeBuffer(
            seed=record.get("seed"),
            options=record.get("options"),
            observations=episode.observations,
            actions=episode.actions,
            rewards=new.tolist(),
            terminations=episode.terminations,
            truncations=episode.truncations,
            infos=episode.infos,
        )


def _unstacked(values: Any) -> Sequence[Any]:
    """Minari stacks the steps within each part of a Dict or a Tuple. This gives one value for each step."""
    if isinstance(values, Mapping):
        return [dict(zip(values, step, strict=True)) for step in _unstacked(tuple(values.values()))]
    if isinstance(values, tuple):
        return list(zip(*map(_unstacked, values), strict=True))
    return values


def _by_step(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else np.array(list(map(label, _unstacked(values))))


def _legal_by_step(space: Any, episode: Any) -> list[str]:
    # Like the observations, the masks start with the one that reset gave.
    masks = action_mask(episode.observations, episode.infos)
    return [
        spelt(legal_actions(space, None if masks is None else masks[step]), int(action))
        for step, action in enumerate(episode.actions)
    ]
