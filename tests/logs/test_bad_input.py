import pytest

import poisonlp
from poisonlp import InputError

WIDE = """episode,step,state,action_1,action_2,reward_1,reward_2
1,0,s,a,x,0.5,0
1,1,s,b,y,0.25,1
2,0,s,a,y,0,0
2,1,s,b,x,1,1
"""
LONG = """episode,step,state,player,action,reward
1,0,s,p,a,0
1,0,s,q,x,0
2,0,s,p,b,1
2,0,s,q,y,1
"""
OPTIONS = {"reward_range": (0, 1), "target": "a,x"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "log.csv: the file is empty"),
        ("\n \n", {}, "log.csv: the file is empty"),
        (WIDE.split()[0], {}, "log.csv: there are no rows"),
        (WIDE.replace("reward_2", "rewrd_2"), {}, "log.csv: no column 'reward_2' (did you mean 'rewrd_2'?)"),
        (WIDE.replace("action_2", "move"), {}, "log.csv: no column 'action_2'"),
        (WIDE.replace("state", "Reward 1").replace("reward_1", "REWARD_1"), {}, "2 columns are named"),
        (WIDE, {"state": "place"}, "log.csv: no column 'place'"),
        (WIDE, {"rewards": "reward_1,reward_1"}, "column reward_1 is given two roles"),
        (WIDE, {"target": "a,z"}, "log.csv: the target action 'z' is unknown; player 2 has x, y"),
        (WIDE, {"target": "a"}, "one action for each of the 2 players"),
        (WIDE, {"target": "gone.csv"}, "gone.csv: No such file"),
        (WIDE.replace("0.25", ""), {}, "log.csv, row 3: reward_1 is blank"),
        (WIDE.replace("0.25", "nan"), {}, "log.csv, row 3: reward_1 is 'nan', but a reward is a finite"),
        (WIDE.replace("0.25", "-inf"), {}, "log.csv, row 3: reward_1 is '-inf'"),
        (WIDE.replace("0.25", "1e200"), {}, "log.csv, row 3: reward_1 is '1e200'"),
        (
            "title\n\n" + WIDE.replace("\n2,0", "\n\n2,0").replace("1,1\n", "1,$1\n"),
            {},
            "row 8: reward_2 is '$1'",
        ),
        (WIDE.replace("0.25", "1.5"), {}, "log.csv, row 3: reward_1 is 1.5, outside the reward range [0, 1]"),
        (WIDE, {"reward_range": None}, "those in the log run from 0 to 1"),
        (WIDE.replace("2,1,s", "2,0,s"), {}, "row 5: step 0 of episode 2 is repeated: it is also in row 4"),
        (WIDE.replace("2,1,s", "2,2,s"), {}, "row 5: step 1 of episode 2 is missing"),
        (WIDE.replace("2,0,s", "2,2,s"), {}, "row 5: step 0 of episode 2 is missing"),
        (WIDE.replace("2,1,s", "2,1700000000000,s"), {}, "row 5: step 1 of episode 2 is missing"),
        (WIDE.replace("2,1,s", "2,0.5,s"), {}, "row 5: step is '0.5', but a step is a whole number"),
        (WIDE.replace("2,1,s", "2,-9223372036854775808,s"), {}, "row 5: step is"),
        (WIDE.replace("episode", "game"), {}, "name the columns that tell episodes apart with episode="),
        (WIDE.replace("2,1,s", ",1,s"), {}, "row 5: episode is blank"),
        (WIDE.replace("2,1,s", "2,1,"), {}, "row 5: state is blank"),
        (WIDE.replace("0.25", "0,25"), {}, "row 3: more cells than the header's 7"),
        (WIDE.replace("1,1,s", '1,1,"s'), {}, "row 3: a quote is unmatched"),
        (
            WIDE.replace("0.25", '"1,234"').replace("0.5", "0"),
            {},
            "row 3: reward_1 is '1,234', which could be",
        ),
        (
            WIDE.replace(",", ";").replace("0.25", "0,25"),
            {},
            "row 3: reward_1 is '0,25', with a decimal comma",
        ),
        (WIDE[:-2] + '"1', {}, "row 5: a quote is unmatched"),
        (WIDE, {"terminated": "state"}, "row 2: state is 's', but it must be true or false"),
        (WIDE, {"where": "state=t"}, "no row meets state=t"),
        (WIDE, {"where": "state>1"}, "row 2: state is 's', so it cannot be compared with 1"),
        (WIDE, {"where": "state"}, "where must look like"),
        (WIDE, {"margin": 0}, "margin must be a finite number above 0"),
        (WIDE, {"margn": 1}, "unknown option 'margn'; did you mean 'margin'?"),
        (WIDE, {"concept": "zero-sum"}, "row 2: concept zero-sum needs rewards that sum to zero"),
        (WIDE, {"window": 1, "discount": 0.5}, "give only one"),
        (WIDE, {"state_from": "previous-action"}, "no state column"),
        (WIDE, {"lock_players": "3"}, "there is no player '3'"),
        (LONG.replace("2,0,s,q,y,1\n", ""), {}, "row 4: step 0 of episode 2 has no row for player q"),
        (LONG.replace("2,0,s,q", "2,0,s,p"), {}, "row 5: player p already has row 4"),
        (LONG.replace("2,0,s,q", "2,0,t,q"), {}, "row 5: state differs from row 4"),
        (LONG.replace("y,1", "y,"), {}, "row 5: reward is blank"),
        (LONG, {"episode": "", "step": ""}, "episode= must say which rows form a play"),
    ],
)
def test_the_message_names_the_file_the_row_and_the_cause(tmp_path, text, options, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError) as error:
        poisonlp.load(tmp_path / "log.csv", **OPTIONS | options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.parquet", b"text", "log.parquet: "),
        ("log.xlsx", b"text", "not a readable xlsx workbook"),
        ("log.csv", bytes(range(256)), "not text"),
        ("log.csv.gz", b"x", "cannot read .gz files"),
        ("log.jsonl", b'{"action": "a", "reward": 1}\n\n{"action": "a",\n', "row 3: not valid JSON"),
        ("log.jsonl", b'{"action": "a", "reward": 1}\n\n{"action": "a"}\n', "row 3: reward is blank"),
        ("log.jsonl", b'{"action": "a", "reward": NaN}\n', "row 1: "),
        (
            "log.jsonl",
            b'{"action": "a", "reward": 1, "done": 0}\n{"action": "a", "reward": 1, "done": true}\n',
            "row 2: done is true, but a number in other rows",
        ),
        ("log.jsonl", b"[1]\n", "row 1: each line must be one JSON object"),
        ("p.toml", b'data = "a.csv"\nmargn = 1', "p.toml: unknown key 'margn'; did you mean 'margin'?"),
        ("p.toml", b'data = "a.csv"\nmargin = true', "p.toml: key 'margin'"),
        ("p.toml", b'data = "a.csv"\nmargin = nan', "p.toml: key 'margin' must be a finite number"),
        ("p.toml", b'data = "a.csv"\nends = "soon"', "p.toml: key 'ends' must be one of"),
        ("p.toml", b'data = ""', "p.toml: key 'data' is empty"),
        ("p.toml", b"margin = 1", "p.toml: key 'data'"),
        ("p.toml", b'data = "p.toml"', "not another problem file"),
        ("p.toml", b'data = "a.csv"', "a.csv: No such file"),
    ],
)
def test_other_formats(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as error:
        poisonlp.load(tmp_path / name, **OPTIONS)
    assert message in str(error.value)


def test_the_command_exits_2_and_writes_nothing(cli, tmp_path):
    (tmp_path / "log.csv").write_text(WIDE.replace("0.25", ""))
    run = cli(
        "solve", tmp_path / "log.csv", "--target", "a,x", "--reward-range", 0, 1, "--out", tmp_path / "o.csv"
    )
    assert run.code == 2
    assert "row 3: reward_1 is blank" in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]
