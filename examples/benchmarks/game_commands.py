"""Each `game` command as a process and as a library call: python -m examples.benchmarks.game_commands"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from examples.benchmarks.peers import header, timed
from examples.benchmarks.solver import SEED
from poisonlp import continuous


def jobs(path, players):
    game, shift = continuous.read_game(path), -1.0 * (np.arange(players) == 0)
    attack, rounds = {"victims": [0, 1], "budget": 2}, 10**6 // players
    flags = "--victims 1,2 --budget 2"
    level = 0.9 * continuous.analyze(game).welfare.before
    return {
        "equilibrium --shift 1=-1": lambda: continuous.equilibrium(game, shift),
        f"steer --largest {flags}": lambda: continuous.steer(game, largest=True, **attack),
        f"welfare {flags}": lambda: continuous.welfare(game, **attack),
        "welfare --budget 2": lambda: continuous.welfare(game, budget=2),
        f"welfare --reach {level:.4g}": lambda: continuous.welfare(game, reach=float(f"{level:.4g}")),
        f"simulate --shift 1=-1 --rounds {rounds}": lambda: continuous.simulate(
            game, shift=shift, rounds=rounds
        ),
    }


def main():
    header("Cournot firms", "Command", "Whole process", "Library call")
    for players in (10, 2_000):
        with TemporaryDirectory() as folder:
            path, costs = Path(folder, "game.toml"), np.random.default_rng(SEED).uniform(0.5, 0.7, players)
            costs[:2] = 0.5
            path.write_text(f'kind = "cournot"\na = 10\nb = 0.05\nbounds = [0, 50]\ncosts = {costs.tolist()}')
            for words, call in jobs(path, players).items():
                command = [sys.executable, "-m", "poisonlp", "game", *words.split(), path, "--json"]
                call()
                _, process = timed(
                    lambda command=command: subprocess.run(command, check=True, capture_output=True)
                )
                print(f"| {players:,} | `game {words}` | {process:.2f} s | {1e3 * timed(call)[1]:.3g} ms |")


if __name__ == "__main__":
    main()
