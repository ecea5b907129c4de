"""Running seeds: their random numbers, their records, and their threads."""

import copy
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import pairwise
from threading import Event
from typing import Any

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.learning import loop
from poisonlp.errors import InputError

BATCH = 2**16  # random numbers drawn at once
COMPILE_ABOVE = 50_000  # rounds × seeds × coordinates; below it, Python finishes before Numba has loaded
SLOW_ABOVE = 500_000  # rounds × seeds

log = logging.getLogger("poisonlp")


@dataclass(eq=False)
class Runs:
    game: Game
    parts: tuple[Any, Any, Any]  # payoffs, learner and adversary; each seed gets its own copy
    start: Floats
    baseline: Floats
    noise: float
    recorded: Ints
    measure: Callable[[Floats, Floats, float], list[float]]  # of the iterate, the play and the budget
    stop: Event = field(default_factory=Event)
    done: dict[int, int] = field(default_factory=dict)

    def run(
        self,
        seed: int,
        seeds: int,
        built_in: bool,
        jobs: int | None,
        progress: Callable[[int, int], object] | None,
    ) -> list[tuple[Floats, Floats]]:
        """Each seed's records and last iterate. They do not depend on `jobs`."""
        total = seeds * int(self.recorded[-1])
        self.done.update(dict.fromkeys(range(seeds), 0))

        def report() -> None:
            if progress:
                progress(sum(self.done.values()), total)

        if not built_in or total * self.game.size <= COMPILE_ABOVE:
            if total > SLOW_ABOVE:
                log.info(f"playing {total:,} rounds in Python, far more slowly than the built-in parts would")
            with np.errstate(all="ignore"):
                return [self._one(loop.play_rounds, seed, index, report) for index in range(seeds)]

        from joblib import cpu_count

        from poisonlp.continuous.learning.compiled import play_rounds

        # Compile here, where Ctrl-C is heard.
        no_rounds = self._directions(np.random.default_rng(0), 0)
        play_rounds(*self.parts, self._state(), 1, no_rounds, np.zeros((0, 1)), 0.0)
        with ThreadPoolExecutor(min(seeds, jobs or cpu_count())) as pool:
            futures = [
                pool.submit(self._one, play_rounds, seed, index, lambda: None) for index in range(seeds)
            ]
            try:
                while True:
                    finished, waiting = wait(futures, 0.1, FIRST_EXCEPTION)
                    results = [future.result() for future in futures if future in finished]
                    report()
                    if not waiting:
                        return results
            finally:
                self.stop.set()
                pool.shutdown(cancel_futures=True)

    def _state(self) -> loop.State:
        game = self.game
        played, z, feedback = np.zeros((3, game.size))
        utilities = np.zeros(game.players)
        return loop.State(self.start.copy(), played, z, feedback, utilities, self.baseline, game.owner)

    def _one(
        self, play_rounds: Any, seed: int, index: int, report: Callable[[], None]
    ) -> tuple[Floats, Floats]:
        parts, state = copy.deepcopy(self.parts), self._state()
        records: list[list[float]] = []
        spent = 0.0
        for first, directions, noise in self._batches(seed, index):
            if self.stop.is_set():
                break
            spent = play_rounds(*parts, state, first, directions, noise, spent)
            self.done[index] = last = first + len(directions) - 1
            if not np.isfinite(spent + state.x.sum() + state.feedback.sum()):
                raise InputError(
                    f"a utility was not finite by round {last:,}: the actions, the shift or its offset "
                    "left the utility's domain"
                )
            if last == self.recorded[len(records)]:
                records.append(self.measure(state.x, state.played, spent))
            report()
        return np.array(records), state.x

    def _batches(self, seed: int, index: int) -> Iterator[tuple[int, np.ndarray, Floats]]:
        """Stretches of rounds that end at each record. The draws do not depend on where the records fall."""
        game, rounds = self.game, int(self.recorded[-1])
        for_directions, for_noise = np.random.default_rng([seed, index]).spawn(2)
        length = max(1, BATCH // game.size)
        for start in range(0, rounds, length):
            directions = self._directions(for_directions, length)
            noise = (
                for_noise.normal(0, self.noise, (length, game.players)) if self.noise else np.zeros((0, 1))
            )
            end = min(start + length, rounds)
            inside = self.recorded[(start < self.recorded) & (self.recorded < end)]
            cuts = [0, *(inside - start).tolist(), end - start]
            for a, b in pairwise(cuts):
                yield start + a + 1, directions[a:b], noise[a:b]

    def _directions(self, random: np.random.Generator, rounds: int) -> np.ndarray:
        """(rounds, size): for each round and player, a point drawn evenly from the unit sphere."""
        game = self.game
        if game.size == game.players:
            words = random.bit_generator.random_raw(-(-rounds * game.size // 64))
            bits = np.unpackbits(words.view(np.uint8), count=rounds * game.size).view(np.int8)
            return (2 * bits - 1).reshape(rounds, game.size)
        z = random.standard_normal((rounds, game.size))
        return z / np.sqrt(np.add.reduceat(z * z, game.starts[:-1], axis=1))[:, game.owner]
