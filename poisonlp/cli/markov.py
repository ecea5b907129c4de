"""`poisonlp solve`, `check`, `verify`, `export` and `generate`."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import poisonlp
from poisonlp.cli.options import Input, derived, group, taking
from poisonlp.cli.output import OUTPUT, Exit, JsonFlag, Status, note, print_json, say, status_line, with_flags
from poisonlp.errors import InputError
from poisonlp.files import check_output
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading
from poisonlp.options.solving import FIRST, Effort

if TYPE_CHECKING:
    from poisonlp.markov.explain.drivers import Drivers

_EXITS = {
    "optimal": Exit.ANSWER,
    "feasible": Exit.ANSWER,
    "infeasible": Exit.INFEASIBLE,
    "unknown": Exit.UNDECIDED,
}
SHARED = derived(Loading, without=["budget"])


def read(source: Path, options: dict[str, Any], status: Status, *, budget: bool = False) -> "poisonlp.Case":
    """Load the input. Only a command that takes a `budget` keeps a problem file's."""
    status("reading")
    if ranges := options.get("reward_range"):
        options = options | {"reward_range": ranges[0] if len(ranges) == 1 else ranges}
    case = poisonlp.load(source, **options)
    if not budget and case.options.pop("budget", None) is not None:
        note(f"note: {source}: only solve uses the budget")
    return case


@contextmanager
def _working_on(
    source: Path, options: dict[str, Any], *, budget: bool = False
) -> Iterator[tuple["poisonlp.Case", Any, Status]]:
    """Yield the case, its target, and the status line."""
    with status_line() as status:
        case = read(source, options, status, budget=budget)
        if case.target is None and "forbid" not in case.options:
            example = ",".join(actions[0] for actions in case.model.labels.actions)
            raise InputError(
                f"{source}: give a target: one action for each player, such as --target {example}, "
                "or a table's file; or --forbid some actions"
            )
        # For a budget, the search solves dozens of problems.
        case.options["one_off"] = "budget" not in case.options
        yield case, case.target, status


@taking(derived(Loading))
def solve(
    source: Input,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the poisoned log, if there is a verified attack.",
            rich_help_panel=FIRST,
        ),
    ] = None,
    cells: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write a table of each cell's count, and its mean before and after the attack.",
            rich_help_panel=OUTPUT,
        ),
    ] = None,
    drivers: Annotated[
        bool | None,
        typer.Option(
            "--drivers/--no-drivers",
            metavar=" ",
            show_default=False,
            help="Show what drives the cost. Default: where that takes no long solve.",
            rich_help_panel=OUTPUT,
        ),
    ] = None,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Find the cheapest poisoning, and verify it.

    For example: poisonlp solve log.csv --target left --reward-range 0 1 --out poisoned.csv
    """
    for path in filter(None, (out, cells)):
        check_output(path, [source])
    if out and cells and os.path.realpath(out) == os.path.realpath(cells):
        raise InputError(f"{out}: --out and --cells need a file each")
    with _working_on(source, options, budget=True) as (case, target, status):
        from poisonlp.cli import fields, summaries
        from poisonlp.data.formats import check_table_path, write_columns

        if cells:
            check_table_path(cells, case.inputs)
        if out:
            case.log.check_output(out, case.model)
        status("solving")
        if "budget" in case.options:
            bought = poisonlp.largest_margin(case.model, target, progress=status, **case.options)
            result, code = bought.result, _EXITS[bought.status]
        else:
            bought = None
            result = poisonlp.solve(case.model, target, progress=status, **case.options)
            code = _EXITS[result.status]
        attacked = code == Exit.ANSWER
        status("explaining")
        obstacles = result.find_obstacles(case.repose)
        prices = written = edits = None
        if attacked:
            prices = _drivers(result, drivers)
            status("writing" if out else "counting edits")
            written = case.log.write(result, out) if out else None
            edits = written.edits if written else result.edits
            if cells:
                write_columns(result.table(), cells, case.inputs)
        answer = fields.solved(result, edits, prices) | fields.obstacles(obstacles)
    if written:
        for text in written.notes:
            note(f"note: {with_flags(text)}")
    if not attacked:
        for path in filter(None, (out, cells)):
            note(f"note: no attack, so {path} was not written")
    if json:
        for key, file in (("out", out), ("cells", cells)):
            answer[key] = str(file) if file and attacked else None
        print_json(answer | (fields.bought(bought) if bought else {}))
        raise typer.Exit(code)
    if bought:
        summaries.purchase(bought)
    if attacked or not bought:
        summaries.attack(result, edits)
    if attacked and result.cost and drivers is not False:
        summaries.drivers(prices)
    summaries.obstacles(obstacles, result.problem)
    summaries.assumptions(result.assumptions)
    if written:
        say(f"\nwrote {written.path}, verified as written")
    if cells and attacked:
        say(f"wrote {cells}" if written else f"\nwrote {cells}")
    raise typer.Exit(code)


def _drivers(result: "poisonlp.Result", wanted: bool | None) -> "Drivers | None":
    from poisonlp.markov.explain.limits import is_small

    if wanted is None:
        wanted = result.priced or is_small(result.problem)
    return result.drivers if wanted else None


@taking(SHARED)
def check(
    source: Input,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the coverage map, as .png, .svg or .pdf.", rich_help_panel=OUTPUT
        ),
    ] = None,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Report coverage, whether an attack exists, and bounds on its cost."""
    from poisonlp.report.figures import check_figure_path, save_figure

    if plot:
        check_figure_path(plot, [source])
    with _working_on(source, options) as (case, target, status):
        from poisonlp.cli import fields, summaries

        if plot:
            check_output(plot, case.inputs)
        status("checking")
        found = poisonlp.check(case.model, target, progress=status, **case.options)
        status("finding the largest margin and radius scale")
        obstacles = found.result.find_obstacles(case.repose)
        answer = fields.checked(found) | fields.obstacles(obstacles)
        if plot:
            status("drawing")
            save_figure(poisonlp.coverage_map(found.problem.model, found.coverage), plot)
    if json:
        print_json(answer)
    else:
        summaries.check(found)
        summaries.obstacles(obstacles, found.problem)
        summaries.assumptions(found.result.assumptions)
        if plot:
            say(f"\nwrote {plot}")
    raise typer.Exit(_EXITS[found.result.status])


@taking(SHARED)
def verify(source: Input, json: JsonFlag = False, **options: Any) -> None:
    """Test whether the log as it stands meets the margin.

    It takes the options of solve, so that one command line serves both.
    Those of the attacker and the search change nothing here.
    """
    with _working_on(source, options) as (case, target, status):
        from poisonlp.cli import fields, summaries
        from poisonlp.markov.explain.assumptions import assumptions
        from poisonlp.markov.problem import Problem

        status("verifying")
        problem = Problem.pose(case.model, target, **case.options)
        verdict, assumed = problem.verify(), assumptions(problem)
    if json:
        print_json(fields.verified(verdict, problem) | {"assumptions": assumed})
    else:
        summaries.verdict(verdict, problem)
        summaries.assumptions(assumed)
    raise typer.Exit(Exit.ANSWER if verdict.holds else Exit.INFEASIBLE)


@taking(derived(Loading, without=["budget", *declared(Effort)]))
def export(
    source: Input,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The .mps or .lp file to write.", rich_help_panel=FIRST)
    ],
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Write the exact program for any other solver.

    It is an LP, or a MILP where clipping needs one; under --cost l2 its objective is quadratic.
    """
    from poisonlp.markov.embedding import check_program_path

    check_program_path(out, [source])
    with _working_on(source, options) as (case, target, status):
        from poisonlp.cli import fields, summaries

        check_output(out, case.inputs)
        status("writing")
        program = poisonlp.export(case.model, target, out, **case.options)
    answer = {"out": str(out), **fields.exported(program)}
    if json:
        print_json(answer)
    else:
        summaries.exported(answer)
        summaries.assumptions(answer["assumptions"])


@taking(
    group(
        "Sizes",
        episodes=(int, "N", "Default: enough for the theorem to guarantee an attack."),
        steps=(int, "N", "Steps in an episode."),
        players=(int, "N", "For all kinds but grid. Default: 2."),
        actions=(int, "N", "For each player, in all kinds but grid. Default: 2."),
        states=(int, "N", "For random. Default: 3."),
        width=(int, "N", "For grid. Default: 2."),
        height=(int, "N", "For grid. Default: 2."),
        slip=(float, "P", "For grid: the chance that a move fails. Default: 0.1."),
    )
)
def generate(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="random, grid, repeated or worst-case.")],
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The log to write. Its problem file goes beside it, as .toml."),
    ],
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same log.")] = 0,
    json: JsonFlag = False,
    **sizes: Any,
) -> None:
    """Write a seeded synthetic log, with its problem file."""
    with status_line() as status:
        status("generating")
        made = poisonlp.generate(kind, out, seed=seed, **sizes)
    if json:
        target = str(made.target) if made.target else None
        print_json({"log": str(made.log), "problem": str(made.problem), "target": target, "rows": made.rows})
    else:
        others = " and ".join(str(path) for path in (made.problem, made.target) if path)
        say(f"wrote {made.log} ({made.rows:,} rows) with {others}")
        say(f"next: poisonlp solve {shlex.quote(str(made.problem))}")
