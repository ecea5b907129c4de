import numpy as np
import pytest

import poisonlp
from poisonlp import InputError
from tests.log_samples import random_log, solved

FLAT = 'NFG 1 R "A \\"game\\" {" { "Row" "Col" } { 2 3 } "comment"\n1/3 2 3 4 5 6 7 8 9 1e1 -11 .5\n'
OUTCOMES = 'NFG 1 R "" { "" "" } { { "up" "down" } { "z" "" } } ""\n{ { "win" 1, -1 } { "" 2/3 5 } } 1 0 1 2'


def test_both_dialects_put_the_first_player_fastest(tmp_path):
    (tmp_path / "game.nfg").write_text(FLAT)
    model = poisonlp.load(tmp_path / "game.nfg").model
    assert model.rewards[0, 0].tolist() == [[[1 / 3, 2], [5, 6], [9, 10]], [[3, 4], [7, 8], [-11, 0.5]]]
    assert (model.labels.players, model.bounded, model.reward_radii(0).any()) == (
        ("Row", "Col"),
        False,
        False,
    )
    (tmp_path / "game.nfg").write_text(OUTCOMES)
    model = poisonlp.load(tmp_path / "game.nfg").model
    assert model.rewards[0, 0].tolist() == [[[1, -1], [1, -1]], [[0, 0], [2 / 3, 5]]]
    assert model.labels.actions == (("up", "down"), ("z", "2"))


def round_trip(source, out):
    model = poisonlp.load(source).model
    result = poisonlp.solve(model, [0] * len(model.action_counts), margin=0.1)
    assert result.status == "optimal"
    poisonlp.read_log(source).write(result, out)
    again = poisonlp.load(out).model
    assert again.labels == model.labels
    assert np.allclose(again.rewards, result.mean_rewards, rtol=0, atol=1e-14)
    return out.read_text()


def test_a_rewrite_keeps_the_dialect_and_untouched_numbers(tmp_path):
    (tmp_path / "flat.nfg").write_text(FLAT)
    (tmp_path / "outcomes.nfg").write_text(OUTCOMES)
    flat = round_trip(tmp_path / "flat.nfg", tmp_path / "out.nfg")
    assert flat.startswith(FLAT.splitlines()[0])
    assert flat.endswith("-11 .5\n")
    assert '{ "" 2/3, ' in round_trip(tmp_path / "outcomes.nfg", tmp_path / "out.nfg")


def test_every_gambit_game_solves(public_data, tmp_path):
    games = list((public_data / "gambit").glob("*.nfg"))
    assert len([round_trip(game, tmp_path / "out.nfg") for game in games]) == 6


def test_a_one_shot_log_can_be_written_as_its_mean_game(tmp_path):
    case, result = solved(random_log(steps=1, states=1))
    case.log.write(result, tmp_path / "out.nfg")
    assert np.allclose(poisonlp.load(tmp_path / "out.nfg").model.rewards, result.mean_rewards)
    case, result = solved(random_log(states=1))
    with pytest.raises(InputError, match="one step and one state"):
        case.log.write(result, tmp_path / "out.nfg")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("EFG 2 R", "line 1: a Gambit payoff table starts with NFG"),
        (FLAT.replace(" .5", ""), "line 2: expected payoff 12 of 12, but found the end of the file"),
        (FLAT + "1", "line 3: the file should end"),
        (FLAT.replace("1/3", "1/0"), "profile 1: reward_Row is"),
        (FLAT.replace("{ 2 3 }", "{ 99999999 99999999 }"), "expected a number of strategies"),
        (OUTCOMES.replace("1 0 1 2", "1 0 1 3"), "expected an outcome's number from 0 to 2"),
    ],
)
def test_faults_name_the_line(tmp_path, text, message):
    (tmp_path / "game.nfg").write_text(text)
    with pytest.raises(InputError, match=message):
        poisonlp.load(tmp_path / "game.nfg")
