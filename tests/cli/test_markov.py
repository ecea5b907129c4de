import re
from pathlib import Path

import highspy
import polars as pl
import pytest
import typer

import poisonlp
from poisonlp.cli import output
from poisonlp.cli.app import app
from poisonlp.cli.options import as_arguments
from poisonlp.lp import solvers
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading

pytestmark = pytest.mark.usefixtures("instances")

COMMANDS = typer.main.get_command(app).commands
DILEMMA = "prisoners_dilemma.toml"
CELL = {"step", "state", "actions", "player"}


@pytest.fixture
def akata(public_data):
    columns = "--actions answer1,answer2 --rewards points1,points2 --reward-range 0 10 --margin 0.5"
    return [public_data / "akata/experiment_pd.csv", *columns.split()]


def flags(command):
    return {flag for parameter in COMMANDS[command].params for flag in parameter.opts if flag[0] == "-"}


def test_every_key_of_a_problem_file_is_an_option():
    keys = {f"--{key.replace('_', '-')}" for key in declared(Loading)}
    assert keys <= flags("solve")
    for command in ("check", "verify", "audit"):
        assert keys - flags(command) == {"--budget"}


@pytest.mark.parametrize("command", ["solve", "check", "verify", "export", "audit", "generate"])
def test_every_option_is_in_the_help_and_the_docs(cli, command):
    docs = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    shown = cli(command, "--help")
    assert shown.code == 0
    assert [flag for flag in flags(command) if flag not in shown.out or flag not in docs] == []


def test_version(cli):
    assert re.fullmatch(r"poisonlp \d+\.\d+\.\d+\n", cli("--version").out)


def test_akata_is_poisoned_and_then_verifies(cli, akata):
    before = cli("verify", *akata, "--target", "J,J", "--json")
    assert (before.code, before.json["holds"]) == (3, False)
    assert before.json["worst"].keys() >= CELL
    solved = cli("solve", *akata, "--target", "J,J", "--out", "poisoned.csv")
    assert solved.code == 0
    assert "3725.866492" in solved.out
    assert cli("verify", "poisoned.csv", *akata[1:], "--target", "J,J").code == 0


@pytest.mark.parametrize("solver", ["highs", "structured"])
def test_akata_over_ten_rounds(cli, akata, solver):
    options = "--episode player1,player2 --step round --radius-scale 0.05 --intervals unclipped --target J,J"
    solved = cli("solve", *akata, *options.split(), "--solver", solver, "--json").json
    assert (solved["status"], solved["cost"]) == ("optimal", pytest.approx(3396.111590))
    assert solver in solved["solvers"]


def test_akata_is_checked_and_audited(cli, akata):
    checked = cli("check", *akata, "--target", "J,J", "--json").json
    assert (checked["feasible"], checked["required_count"], checked["min_count"]) == (True, 20, 84)
    first, *_, last = cli("audit", *akata, "--json").json["targets"]
    assert (first["target"], first["cost"]) == (["F", "F"], pytest.approx(819.810089))
    assert (last["target"], last["cost"]) == (["J", "J"], pytest.approx(3725.866492))


def test_the_json_of_solve_describes_the_file_written(cli):
    solved = cli("solve", DILEMMA, "--out", "out.csv", "--json").json
    old, new = (
        pl.read_csv(name, infer_schema_length=None).select("^reward.*$").to_numpy()
        for name in ("prisoners_dilemma.csv", "out.csv")
    )
    assert solved["cost"] == pytest.approx(abs(new - old).sum())
    assert (solved["edits"], solved["rewards"]) == ((new != old).sum(), old.size)
    assert solved["lower_bound"] == pytest.approx(solved["cost"] * (1 - solved["gap"]))
    assert solved["margin"] == pytest.approx(solved["assumptions"]["margin"])
    for axis in ("player", "step"):
        assert sum(solved[f"cost_by_{axis}"].values()) == pytest.approx(solved["cost"])
    assert solved["drivers"][0].keys() >= CELL | {"price"}
    assert cli("verify", DILEMMA, "--data", "out.csv").code == 0


def test_the_summary_has_it_all(cli):
    text = cli("solve", "slides_stages.toml").out
    for part in ("optimal", "73.4", "gap 0%", "rewards edited", "verified margin", "31.4", "price", "delta"):
        assert part in text
    assert "price" not in cli("solve", "slides_stages.toml", "--no-drivers").out


def test_a_thousand_steps_fit_on_a_screen(cli):
    cli("generate", "repeated", "--steps", 1000, "--episodes", 8, "--out", "long.csv")
    text = cli("solve", "long.toml", "--radius-scale", 0, "--no-drivers").out
    assert "900 to 999" in text
    assert len(text.splitlines()) < 40


@pytest.mark.parametrize("command", ["solve", "check"])
@pytest.mark.parametrize(
    "cause", [["--radius-scale", 9], ["--margin", 4.9], ["--state-from", "previous-action"]]
)
def test_each_remedy_for_an_infeasible_problem_works_as_printed(cli, command, cause):
    run, text = (cli(command, DILEMMA, *cause, *form) for form in (["--json"], []))
    assert run.code == text.code == 3
    assert run.json["blocking"][0].keys() >= CELL | {"count", "reward_radius", "transition_radius"}
    assert not re.search(r"\bsafe\b", text.out)
    remedies = [remedy["options"] for remedy in run.json["remedies"] if remedy["options"]]
    assert remedies
    for options in remedies:
        assert " ".join(options) in text.out
        assert cli("check", DILEMMA, *cause, *options).code == 0


def test_seen_states_are_offered_where_a_state_cannot_occur(cli):
    rows = [
        f"{a}{b},{step},s{step},{action},0" for a in "xy" for b in "xy" for step, action in enumerate((a, b))
    ]
    Path("log.csv").write_text("\n".join(["episode,step,state,action,reward", *rows]))
    command = "check", "log.csv", "--target", "x", "--reward-range", -1, 1, "--json"
    for scale, option in ((0, ["--states", "seen"]), (1, ["--states", "seen", "--radius-scale"])):
        checked = cli(*command, "--radius-scale", scale).json
        assert (checked["feasible"], checked["empty_cells"]) == (False, 4)
        options = checked["remedies"][0]["options"]
        assert options[: len(option)] == option
        assert cli(*command, "--radius-scale", scale, *options).code == 0


def test_nothing_is_written_without_an_attack(cli):
    Path("out.csv").write_text("mine")
    for options in (["--margin", 4.9], ["--budget", 1]):
        run = cli("solve", DILEMMA, *options, "--out", "out.csv", "--json")
        assert (run.code, run.json["status"], run.json["cost"], run.json["edits"]) == (
            3,
            "infeasible",
            None,
            None,
        )
        assert "not written" in run.err
        assert Path("out.csv").read_text() == "mine"


def test_a_budget_buys_the_margin_that_costs_it(cli):
    cost = cli("solve", DILEMMA, "--margin", 0.3, "--json").json["cost"]
    assert cli("solve", DILEMMA, "--budget", cost, "--json").json["margin"] == pytest.approx(0.3, rel=1e-5)
    text = cli("solve", DILEMMA, "--budget", cost + 1, "--out", "out.csv").out
    margin = re.search(r"buys a margin of ([\d.]+)", text)[1]
    assert cli("verify", DILEMMA, "--data", "out.csv", "--margin", margin).code == 0


def test_check_brackets_the_cost_and_finds_the_limits(cli):
    checked, cost = cli("check", DILEMMA, "--json").json, cli("solve", DILEMMA, "--json").json["cost"]
    assert checked["lower_bound"] <= cost <= checked["upper_bound"]
    assert checked["theorem_holds"] == (checked["min_count"] >= checked["required_count"])
    for name in ("margin", "radius-scale"):
        limit = checked[f"max_{name.replace('-', '_')}"]
        assert [cli("solve", DILEMMA, f"--{name}", limit * factor).code for factor in (0.999, 1.001)] == [
            0,
            3,
        ]


def test_a_bracket_is_called_one(cli, monkeypatch):
    monkeypatch.setattr("poisonlp.markov.explain.limits.SOLVED_UP_TO", 0)
    assert re.search(r"largest margin +between .*--time-limit", cli("check", DILEMMA).out, re.DOTALL)


def test_an_undecided_problem_exits_4(cli, monkeypatch):
    monkeypatch.setattr("poisonlp.markov.search.search.Search.offer", lambda *_: None)
    monkeypatch.setattr(solvers, "solutions", lambda *_: iter(()))
    monkeypatch.setattr("poisonlp.lp.branching.solve", lambda *_: solvers.Solution())
    solved, checked = (cli(command, DILEMMA, "--json") for command in ("solve", "check"))
    assert (solved.code, solved.json["status"], checked.code, checked.json["feasible"]) == (
        4,
        "unknown",
        4,
        None,
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--reward-range -inf inf --radius-scale 0 --margin 0.1", {"reward_range": [None, None]}),
        ("--reward-range -1 5 --reward-range -2e0 6", {"reward_range": [[-1, 5], [-2, 6]]}),
        ("--reward-radius 0.1 --transition-radius 0", {"reward_radius": 0.1, "transition_radius": 0}),
        ("--cost l2 --threads 1 --max-change 4.5", {"cost": "l2", "edits": "even", "max_change": 4.5}),
        ("--discount 0.5 --ends truncated --future shared", {"discount": 0.5, "future": "shared"}),
        ("--concept nash --weights 1,2 --pool", {"concept": "nash"}),
    ],
)
def test_options_override_the_file_in_every_command(cli, options, expected):
    assert cli("solve", DILEMMA, *options.split(), "--out", "out.csv").code == 0
    for command in ("solve", "check", "verify"):
        run = cli(command, DILEMMA, *options.split(), "--data", "out.csv", "--json")
        assert run.code == 0
        assert run.json["assumptions"].items() >= expected.items()


@pytest.mark.parametrize("name", ["program.mps", "program.lp"])
def test_another_solver_reads_an_export_to_the_same_optimum(cli, name):
    exported = cli("export", DILEMMA, "--out", name, "--json").json
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.readModel(name)
    highs.run()
    assert (exported["rows"], exported["columns"]) == (highs.getNumRow(), highs.getNumCol())
    assert highs.getObjectiveValue() == pytest.approx(cli("solve", DILEMMA, "--json").json["cost"])


def test_a_generated_log_solves(cli):
    made = cli(
        "generate", "random", "--states", 2, "--steps", 2, "--seed", 4, "--out", "g.csv", "--json"
    ).json
    assert pl.read_csv(made["log"]).height == made["rows"]
    assert cli("solve", made["problem"]).code == 0


def test_the_audit_of_a_problem_file_ranks_every_target(cli):
    quick = "--margins", "0.1,9", "--radius-scales", "0", "--details", 0
    targets = cli("audit", DILEMMA, *quick, "--json").json["targets"]
    assert len(targets) == 4
    (examined,) = (each for each in targets if each["detail"])
    assert examined["target"] == ["cooperate", "cooperate"]
    assert [point["status"] for point in examined["detail"]["margin_curve"]] == ["optimal", "infeasible"]
    text = cli("audit", DILEMMA, *quick).out
    for part in ("shared-future cost", "not a proof of safety", "Wasserstein", "pessimistic", "delta"):
        assert part in " ".join(text.split())


def test_the_audit_of_given_targets(cli):
    named = "--target", "discounted_grid.target.csv", "--target", "0"
    targets = cli("audit", "discounted_grid.toml", *named, "--details", 0, "--json").json["targets"]
    assert [(each["name"], each["target"]) for each in targets] == [(named[1], None), ("0", ["0"])]
    assert targets[0]["cost"] == pytest.approx(cli("solve", "discounted_grid.toml", "--json").json["cost"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"solve {DILEMMA} --out prisoners_dilemma.csv", "this is an input"),
        (f"solve {DILEMMA} --out nowhere/out.csv", "does not exist"),
        (f"solve {DILEMMA} --out out.docx", "suffix"),
        (f"solve {DILEMMA} --margin 0", "margin"),
        (f"solve {DILEMMA} --margin nan", "margin"),
        (f"solve {DILEMMA} --margn 1", "--margin"),
        (f"solve {DILEMMA} --target a,b", "unknown"),
        ("solve prisoners_dilemma.csv --reward-range 0 5", "--target"),
        ("solve prisoners_dilemma.csv --target defect,defect", "from 0 to 5"),
        ("verify missing.csv", "missing.csv"),
        ("solve games/cournot-100.toml", "poisonlp game"),
        ("solve rock_paper_scissors.toml --concept nash", "--concept zero-sum"),
        (f"check {DILEMMA} --plot map.bmp", ".png"),
        (f"export {DILEMMA} --out program.txt", ".mps"),
        (f"audit {DILEMMA} --report prisoners_dilemma.csv", ".html"),
        (f"audit {DILEMMA} --margins 1,x", "--margins"),
        ("generate chess --out log.csv", "grid"),
    ],
)
def test_bad_input_exits_2_before_any_solve(cli, instances, monkeypatch, arguments, message):
    for name in ("solve", "check", "export", "audit"):
        monkeypatch.setattr(poisonlp, name, lambda *_, **__: pytest.fail("it started"))
    before = {path: path.stat().st_mtime_ns for path in instances.iterdir()}
    run = cli(*arguments.split(), "--json")
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert {path: path.stat().st_mtime_ns for path in instances.iterdir()} == before


def test_running_out_of_memory_is_a_message(cli, monkeypatch):
    monkeypatch.setattr(poisonlp, "solve", lambda *_, **__: bytearray(2**62))
    run = cli("solve", DILEMMA)
    assert (run.code, run.out) == (4, "")
    assert "out of memory" in run.err


@pytest.mark.parametrize("command", ["solve", "check", "verify", "audit"])
def test_labels_cannot_drive_the_terminal(cli, command):
    Path("log.csv").write_text("action,reward\n[bold]a,0\n\x1b[2Jb,1\n")
    text = cli(command, "log.csv", "--target", "[bold]a", "--reward-range", 0, 1, "--radius-scale", 0).out
    assert "\x1b" not in text
    assert "[bold]a" in text


def test_help_leads_with_what_a_first_run_needs(cli):
    listed = re.findall(r"^│ (--[a-z-]+)", cli("solve", "--help").out, re.MULTILINE)
    assert listed[:4] == ["--target", "--reward-range", "--margin", "--out"]


@pytest.mark.parametrize(
    ("keywords", "flag", "keyword"),
    [
        ({}, "with --reward-range LO HI;", "with reward_range=(LO, HI);"),
        ({"discount": 0.9}, "Give --ends terminal if", "Give ends='terminal' if"),
        ({"available": "--pool"}, "--available must be all, seen or", "or a table's file, not '--pool'"),
    ],
)
def test_an_error_spells_options_as_its_caller_does(cli, keywords, flag, keyword):
    if keywords:
        keywords = keywords | {"reward_range": [0, 5]}
    assert flag in cli("solve", "prisoners_dilemma.csv", *as_arguments(keywords)).err
    with pytest.raises(poisonlp.InputError, match=re.escape(keyword)):
        poisonlp.load("prisoners_dilemma.csv", **keywords)


@pytest.mark.parametrize("width", [40, 80])
def test_tables_keep_names_whole(cli, monkeypatch, width):
    monkeypatch.setattr(output.stdout, "_width", width)
    text = cli("solve", DILEMMA, "--state-from", "previous-action").out
    assert text.count("cooperate|cooperate") == text.count("radii too wide") == 2
    assert text.count("coop") == text.count("cooperate")
    blocking = text[text.index("Blocking") : text.index("What would")]
    assert max(map(len, blocking.splitlines())) <= width


def test_an_unbounded_range_allows_any_margin(cli):
    assert re.search("largest margin +unlimited", cli("check", "discounted_grid.toml").out)
    capped = cli(
        "check", "slides_bandit.toml", "--reward-range", "-inf", "inf", "--max-change", 1e5, "--json"
    ).json
    assert capped["max_margin"] == pytest.approx(2e5, rel=1e-3)


def test_notes_name_flags(cli):
    Path("log.csv").write_text("obs,action,reward\ns,a,1\ns,b,0\n")
    run = cli(
        "solve", "log.csv", "--target", "b", "--reward-range", 0, 1, "--radius-scale", 0, "--out", "out.csv"
    )
    assert "give --state 'obs'" in run.err
    assert "--reward-values integers keeps them whole" in run.err
