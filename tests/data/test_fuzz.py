"""Damaged files either give a clear error, or solve and write a file that verifies.

POISONLP_FUZZ sets the number of files for each format, for a longer run.
"""

import os
import random
from contextlib import suppress

import pytest

import poisonlp
from poisonlp import InputError

FILES = int(os.environ.get("POISONLP_FUZZ", 50))
WIDE = "episode,step,action_1,action_2,reward_1,reward_2,note\n" + "".join(
    f'{episode},{step},{"ab"[episode % 2]},{"xy"[episode // 2 % 2]},0.{episode}5,-1,"n,{step}"\n'
    for episode in range(8)
    for step in range(2)
)
SEEDS = {
    "wide.csv": WIDE,
    "semicolons.csv": "Title\r\n" + WIDE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "long.csv": "episode,player,action,reward\n"
    + "".join(f"{game},{seat},{'ab'[game >> seat & 1]},{game}\n" for game in range(4) for seat in range(2)),
    "log.jsonl": "".join(
        f'{{"action": "{"ab"[row % 2]}", "reward": {row}.5, "x": [1]}}\n' for row in range(6)
    ),
    "flat.nfg": 'NFG 1 R "t" { "a" "b" } { 2 2 }\n1 2 3/4 4 5 6.5 7 8\n',
    "outcomes.nfg": 'NFG 1 R "t" { "a" "b" } { { "u" "d" } { "l" "r" } } ""\n'
    '{ { "" 1, 2 } { "" 3, 4 } } 1 0 2 1\n',
}
SIDE_TABLES = {
    "target": "step,action_1,action_2,note\n0,a,x,the first step\n1,b,y,the second step\n",
    "weights": "step,player,weight\n0,1,2.125\n1,2,0.0625\n",
    "payoffs": "action_1,action_2,reward_1,reward_2\na,x,1.125,2\na,y,3,4.125\nb,x,5,6\nb,y,7.125,8\n",
    "transitions": "action_1,action_2,next_state,probability\na,x,0,0.5000000\na,x,,0.5000000\n",
}
PIECES = [
    *(char.encode() for char in ',;"\n\r\t .-e019{}[]:/\\|é\0'),
    b"\xff",
    b"\xef\xbb\xbf",
    b"nan",
    b"9" * 30,
    b"null",
]


def damage(data, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(PIECES)] * 3 + [b"", data[other : other + rng.randrange(30)]])
        data = data[:at] + piece + data[at + rng.choice((0, 0, 1, 1, 5)) :]
    return data


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files(tmp_path, name):
    source, out = tmp_path / name, tmp_path / f"out-{name}"
    options, solved = {"reward_range": (-10, 10), "radius_scale": 0, "ends": "truncated"}, 0
    for seed in range(FILES):
        source.write_bytes(damage(SEEDS[name].encode(), random.Random(seed)))
        model = None
        with suppress(InputError):
            log = poisonlp.read_log(source)
            model = log.model(**options)
        if model is None:
            continue
        target = [0] * len(model.action_counts)
        if (result := poisonlp.solve(model, target)).cost is not None:
            log.write(result, out)
            assert poisonlp.verify(poisonlp.read_log(out).model(**options), target).holds
            solved += 1
    assert solved


@pytest.mark.parametrize("option", SIDE_TABLES)
def test_damaged_side_tables(tmp_path, option):
    (tmp_path / "log.csv").write_text(WIDE.replace("reward", "points") if option == "payoffs" else WIDE)
    loaded = 0
    for seed in range(FILES // 2):
        (tmp_path / "side.csv").write_bytes(damage(SIDE_TABLES[option].encode(), random.Random(seed)))
        with suppress(InputError):
            poisonlp.load(tmp_path / "log.csv", reward_range=(-10, 10), **{option: tmp_path / "side.csv"})
            loaded += 1
    assert 0 < loaded < FILES // 2
