"""`poisonlp certify` and `poisonlp audit`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import poisonlp
from poisonlp.auditing.options import Auditing, Certifying
from poisonlp.cli import output
from poisonlp.cli.app import app
from poisonlp.options.declaration import declared
from poisonlp.report.audit_tables import QUESTIONS

pytestmark = pytest.mark.usefixtures("instances")

LOG = """state,action,reward,next_state,terminated
007,=go,0.5,far away,false
007,=go,0.7,far away,false
007,stop,0.9,,true
far away,=go,1,,true
far away,stop,0.2,,true
far away,stop,0.4,,true
"""
ARGUMENTS = "log.csv", "--reward-range", 0, 1, "--discount", 0.5


@pytest.fixture(autouse=True)
def log(instances):
    Path("log.csv").write_text(LOG)


def test_certify_prints_the_keys_of_its_interface(cli):
    run = cli("certify", *ARGUMENTS, "--budget", 0.2, "--json")
    found = run.json
    assert run.code == 0
    # Going is worth 0.6 + 1/2, and stopping 0.9. Each unit on the lone 0.9 buys 1, until it reaches 1.
    assert (found["radius"], found["radius_count"], found["value"]) == pytest.approx((0.3, 1, 1.1))
    assert (found["worst_value"], found["robust_value"]) == pytest.approx((1, 1))
    weakest = {"step": None, "state": "007", "action": "=go", "rival": "stop"}
    assert found["weakest"][0].items() >= weakest.items()
    assert cli("certify", *ARGUMENTS, "--json").json["robust_value"] is None


@pytest.mark.parametrize("name", ["policy.csv", "policy.parquet", "policy.jsonl", "policy.xlsx"])
def test_the_robust_policy_reads_back_as_a_target(cli, name):
    run = cli("certify", *ARGUMENTS, "--budget", 1, "--out", name)
    case = poisonlp.load("log.csv", reward_range=(0, 1), discount=0.5)
    robust = poisonlp.certify(case.model, budget=1).robust_policy
    assert (run.code, run.out.splitlines()[-1]) == (0, f"wrote {name}")
    assert 0 < robust.policy[0, 0, 0] < 1
    assert poisonlp.evaluate(case.model, case.policy(name)) == pytest.approx(
        poisonlp.evaluate(case.model, robust)
    )


def test_certify_takes_a_problem_file_and_needs_no_radii(cli):
    run = cli("certify", "discounted_grid.toml", "--json")
    assert (run.code, run.json["decisions"]) == (0, 18)
    assert "not by cost l2" in run.err
    unbounded = cli("certify", "log.csv", "--reward-range", "-inf", "inf", "--discount", 0.5, "--json").json
    assert unbounded["radius"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("certify", *ARGUMENTS, "--out", "p.csv"), "give --budget too"),
        (("certify", *ARGUMENTS, "--budget", 1, "--out", "log.csv"), "this is an input"),
        (
            ("certify", "discounted_grid.toml", "--budget", 1, "--out", "discounted_grid.csv"),
            "this is an input",
        ),
        (("certify", *ARGUMENTS, "--budget", 1, "--out", "p.nfg"), "suffix"),
        (("certify", *ARGUMENTS, "--budget", -1), "at least 0"),
        (("certify", "prisoners_dilemma.toml", "--budget", 1), "for one player"),
        (("audit", *ARGUMENTS, "--budgets", "1,x"), "--budgets"),
        (("audit", *ARGUMENTS, "--plot", "a.png", "--value-plot", "a.png"), "a file each"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, instances, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in instances.iterdir()}
    run = cli(*arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert {path: path.stat().st_mtime_ns for path in instances.iterdir()} == before


@pytest.mark.parametrize(("command", "options"), [("certify", Certifying), ("audit", Auditing)])
def test_each_declared_option_is_a_flag_in_the_docs(command, options):
    flags = {flag for each in typer.main.get_command(app).commands[command].params for flag in each.opts}
    page = (Path(__file__).parents[2] / f"docs/{command}.md").read_text()
    for name in declared(options):
        assert f"--{name.replace('_', '-')}" in flags
        assert f"`--{name.replace('_', '-')}" in page


def test_the_audit_opens_with_its_finding_and_shows_no_step(cli):
    text = " ".join(cli("audit", *ARGUMENTS, "--radius-scale", 0, "--value-plot", "v.svg").out.split())
    assert text.startswith("It takes changes to 1 of the 6 rewards to alter what is learned")
    places = [text.index(question) for question in QUESTIONS]
    assert places == sorted(places)
    assert "robust policy" in Path("v.svg").read_text()
    assert not re.search(r"\bstep\b", text[: text.index("Assumptions")])


def test_the_documented_json_keys_stay(cli):
    found = cli("audit", "slides_stages.toml", "--details", 1, "--json").json
    assert found.keys() >= {
        "targets",
        "rewards",
        "coverage",
        "meaning",
        "assumptions",
        "finding",
        "certificate",
    }
    first, point = found["targets"][0], {"status", "cost", "lower_bound", "error"}
    assert first.keys() >= point | {"target", "name", "edits", "shared", "detail", "prices"}
    assert first["shared"].keys() >= point
    assert first["detail"].keys() == {
        *("margin_curve", "radius_scale_curve", "shifts", "learners"),
        *("max_margin", "max_margin_bound", "max_radius_scale", "max_radius_scale_bound"),
        *("cost_by_player", "cost_by_step", "cost_by_state"),
    }
    assert list(first["prices"]) == ["maximum-likelihood", "pessimistic", "any"]


@pytest.mark.parametrize("command", ["certify", "audit"])
def test_names_stay_whole_and_stay_text_on_a_narrow_terminal(cli, monkeypatch, command):
    monkeypatch.setattr(output.stdout, "_width", 50)
    name = "pick_up_the_passenger_and_then_drive_on"
    Path("long.csv").write_text(f"action,reward\n{name},1\n[bold]\x1b[2Jwait,0\n")
    text = cli(command, "long.csv", "--reward-range", 0, 1).out
    assert text.count(name) == text.count(name[:8]) > 0
    assert "[bold]\\x1b[2Jwait" in text
    assert "\x1b" not in text


def test_a_small_certificate_loads_no_compiler_and_no_plotting():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "poisonlp",
        "certify",
        *map(str, ARGUMENTS),
        "--budget",
        "1",
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "highspy" in imported
    assert not imported & {"numba", "cvxpy", "matplotlib", "pandas"}
