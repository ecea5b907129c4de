import signal
import subprocess
import sys

import pytest

from tests.continuous.oracles import GAMES

COURNOT, MIXED = GAMES / "cournot.toml", GAMES / "cournot-mixed.toml"
RIVER = GAMES / "river-basin.toml"


def test_equilibrium(cli):
    run = cli("game", "equilibrium", COURNOT, "--shift", "1=10", "--offset", "paper", "--hessian", "--json")
    assert run.json["equilibrium"] == pytest.approx([180 / 11] * 10)
    assert run.json["corrupted_equilibrium"] == pytest.approx([0] + [18] * 9)
    assert run.json["predicted_shift"][0] == pytest.approx(-200 / 11)
    assert run.json["residual"] < 1e-9
    assert abs(run.json["corruption"][0]) == pytest.approx(1)
    assert run.json["hessian"][0][:2] == pytest.approx([-0.1, -0.05])


def test_vector_shifts_ranges_and_named_nodes(cli, tmp_path):
    assert cli("game", "equilibrium", GAMES / "two-markets.toml", "--shift", "2=1:-2", "--json").json[
        "shift"
    ] == [0, 0, 1, -2]
    (game := tmp_path / "g.toml").write_text(
        'kind = "network"\nspillover = 0.1\nedges = [[0, 1], [1, "\\u001b[red]"]]'
    )
    run = cli("game", "equilibrium", game, "--shift", "node:1=0.5", "--shift", "1-2=0.1", "--json")
    assert run.json["shift"] == [0.1, 0.1, 0.5]
    assert r"\x1b[red]" in cli("game", "equilibrium", game).out


def test_steer(cli):
    run = cli("game", "steer", COURNOT, "--direction", "10" + ",-1" * 9, "--victims", "1", "--json")
    assert (run.code, run.json["shift"]) == (0, pytest.approx([-5.5] + [0] * 9))
    run = cli("game", "steer", COURNOT, "--to", "10", "--victims", "1,2")
    assert run.code == 3
    assert "nearest reachable point" in run.out


def test_welfare(cli, tmp_path):
    run = cli(
        "game",
        "welfare",
        MIXED,
        "--victims",
        "1,8",
        "--budget",
        20,
        "--norm",
        1,
        "--plot",
        tmp_path / "w.svg",
        "--json",
    )
    assert (run.code, run.json["status"], run.json["victims"]) == (0, "optimal", [1, 8])
    assert (run.json["welfare_before"], run.json["welfare"]) == pytest.approx((146.148760, 114.743802))
    assert "<svg" in (tmp_path / "w.svg").read_text()
    (terms := tmp_path / "output.toml").write_text(f"linear = {[1] * 10}")
    run = cli("game", "welfare", COURNOT, "--welfare", terms, "--budget", 1, "--norm", "inf", "--json")
    assert run.json["welfare"] == pytest.approx(1780 / 11)
    assert cli("game", "welfare", MIXED, "--victims", "1", "--reach", 200).code == 3


def test_simulate(cli, tmp_path):
    files = "--plot", tmp_path / "s.png", "--out", tmp_path / "s.csv"
    run = cli(
        "game", "simulate", COURNOT, "--shift", "1=-10", "--rounds", "1e5", "--seeds", 2, *files, "--json"
    )
    assert (run.code, run.json["converged"]) == (0, True)
    assert run.json["final_actions"] == pytest.approx([380 / 11] + [160 / 11] * 9, abs=2)
    assert run.json["error_exponent"] < 0 < run.json["budget_exponent"] < 1 < run.json["budget"]
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "s.csv").read_text().startswith("seed,round,")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["equilibrium", MIXED, "--shift", "1=-15", "--at", "20", "--hessian"], "146.1488 → 128.4463"),
        (["equilibrium", GAMES / "cournot-100.toml"], "80 more"),
        (["steer", GAMES / "two-cliques.toml", "--largest", "--budget", 1], "moves by 1.787006"),
        (
            ["welfare", GAMES / "tullock.toml", "--welfare", "agent:2", "--budget", 0.1, "--best", 1],
            "Not proven best",
        ),
        (["simulate", COURNOT, "--rounds", 1], "Not converged"),
        (["defend", "--rho", 0.7], "φ = 0.8"),
        (["defend", "--rho", 0.7], "ρ > 0.9 "),
        (["equilibrium", RIVER], "constraints row 1  0.57436"),
        (["welfare", RIVER, "--budget", 3], "corrupted price"),
        (["equilibrium", GAMES / "logit-duopoly.toml", "--welfare", "surplus"], "1.472927"),
        (["steer", COURNOT, "--largest", "--budget", 40, "--norm", 1, "--gap", 0.1], "Proven: no allowed"),
        (["defend", "--rho", 0.7, "--learner", "mamd", "--json"], '"error_exponent": null'),
    ],
)
def test_summaries(cli, arguments, text):
    run = cli("game", *arguments)
    assert run.code == 0
    assert text in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["equilibrium", "missing.toml"], "missing.toml"),
        (["equilibrium", COURNOT, "--shift", "0=1"], "numbered from 1 to 10"),
        (["equilibrium", COURNOT, "--shift", "-10"], "AGENT=AMOUNT"),
        (["equilibrium", COURNOT, "--shift", "1=1,1=2"], "given twice"),
        (["equilibrium", COURNOT, "--shift", "1=nan"], "shift[0] is nan"),
        (["equilibrium", COURNOT, "--start", "99"], "within the bounds"),
        (["steer", COURNOT, "--largest"], "--largest needs --budget"),
        (["welfare", COURNOT], "give --budget"),
        (["welfare", COURNOT, "--budget", 1, "--welfare", "proft"], "did you mean 'profit'"),
        (["simulate", RIVER], "cannot keep to constraints row 1, constraints row 2"),
        (["steer", COURNOT], "exactly one of"),
        (["steer", COURNOT, "--to", "1,2"], "needs 10 numbers"),
        (["welfare", COURNOT, "--budget", 1, "--welfare", "joy"], "--welfare must be"),
        (["welfare", COURNOT, "--budget", 1, "--plot", "w.bmp"], "ending"),
        (["simulate", COURNOT, "--rounds", 1.5], "rounds must be a whole number"),
        (["simulate", GAMES / "two-cliques.toml", "--out", GAMES / "two-cliques.csv"], "this is an input"),
        (["defend", "--rho", 2], "rho must be"),
    ],
)
def test_bad_input_exits_2(cli, arguments, message):
    run = cli("game", *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err


def test_prices_and_bounds_are_in_the_json(cli):
    run = cli("game", "equilibrium", RIVER, "--shift", "1=50", "--json")
    assert run.json["multipliers"] == pytest.approx([0.57436, 0], abs=1e-5)
    run = cli("game", "welfare", RIVER, "--budget", 3, "--time-limit", 60, "--json")
    assert (run.json["status"], run.json["bounded"], run.json["gap"] <= 1e-6) == ("optimal", "welfare", True)
    assert run.json["bound"] == pytest.approx(run.json["welfare"])
    assert len(run.json["corrupted_multipliers"]) == 2


@pytest.mark.parametrize(
    "command", [["equilibrium"], ["welfare", "--budget", 1], ["steer", "--to", 1], ["simulate"]]
)
def test_an_empty_feasible_set_exits_2_and_names_the_rows(cli, tmp_path, command):
    rows = "\n[equalities]\nmatrix = [[1, 1, 1]]\nlimits = [90]\n"
    (game := tmp_path / "g.toml").write_text(RIVER.read_text().replace("[100, 100]", "[100, 900]") + rows)
    run = cli("game", command[0], game, *command[1:])
    assert (run.code, run.out) == (2, "")
    assert "g.toml: no action is feasible: constraints row 1, equalities row 1 cannot" in run.err


def test_no_equilibrium_exits_4(cli, tmp_path):
    (game := tmp_path / "g.toml").write_text('kind = "quadratic"\nmatrix = [[1, 1], [1, 1]]\nlinear = [1, 2]')
    run = cli("game", "equilibrium", game, "--json")
    assert (run.code, run.json["equilibrium"]) == (4, None)
    assert cli("game", "welfare", game, "--budget", 1, "--json").code == 4


def test_ctrl_c_stops_every_thread():
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from poisonlp import continuous as c; "
        "c.simulate(c.cournot(10, 1, [1, 2], (0, 5)), rounds=10**11, progress=lambda *_: print(flush=True))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_a_search_notes_only_what_concerns_its_answer(cli):
    run = cli("game", "welfare", GAMES / "kelly.toml", "--budget", 1)
    assert (run.code, run.err.count("note:")) == (0, 1)
