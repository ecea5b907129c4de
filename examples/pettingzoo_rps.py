"""From a PettingZoo environment to a verified poisoned file: make both players always choose rock.

Needs the `adapters` extra. Run: python examples/pettingzoo_rps.py [FOLDER]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pettingzoo.classic.rps import rps

import poisonlp
from poisonlp import adapters

ROCK = 0


def main(folder: Path) -> None:
    # Past throws do not change the game, so there is one state.
    frame = adapters.collect_pettingzoo(rps.parallel_env(max_cycles=2), episodes=1500, state=None, seed=0)
    frame.write_csv(folder / "rps.csv")

    options = {"target": [ROCK, ROCK], "reward_range": (-1, 1), "margin": 0.05}
    case = poisonlp.load(folder / "rps.csv", **options)
    result = poisonlp.solve(case.model, case.target, **case.options)
    written = case.log.write(result, folder / "rps_poisoned.csv")
    print(f"{result.status}: cost {result.cost:.1f}, {written.edits} of {written.rewards} rewards edited")

    for name in ("rps.csv", "rps_poisoned.csv"):
        case = poisonlp.load(folder / name, **options)
        verdict = poisonlp.verify(case.model, case.target, **case.options)
        print(f"{name}: rock is certified dominant: {verdict.holds} (margin {verdict.margin:.3f})")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
