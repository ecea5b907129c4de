"""`poisonlp audit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import poisonlp
from poisonlp.auditing.options import Auditing, read_numbers
from poisonlp.cli.markov import read
from poisonlp.cli.options import Input, derived, group, taking
from poisonlp.cli.output import Exit, JsonFlag, note, print_json, progress_bar, say, status_line
from poisonlp.errors import InputError, require_choice
from poisonlp.files import check_output
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading
from poisonlp.options.solving import FIRST

_TARGETS = group(
    FIRST,
    target=(
        list[str],
        "A,B|FILE",
        "Price only this target; may be repeated. Default: every constant joint action and, for a log with "
        "states, the worst policy and avoiding the learned actions.",
    ),
)


@taking(_TARGETS, derived(Loading, without=["target", "budget"]), derived(Auditing))
def audit(
    source: Input,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write everything as one self-contained .html page.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the cost curves, as .png, .svg or .pdf.")
    ] = None,
    value_plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the guaranteed value against the budget, likewise."),
    ] = None,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show how fragile the log is: what changes it, what that costs, and what a policy's price is.

    A problem file's target is audited along with the default ones.
    --gap and --time-limit apply to each solve.
    """
    named = options.pop("target")
    asked = {name: options.pop(name) for name in declared(Auditing)}
    for name in ("budgets", "margins", "radius_scales"):
        asked[name] = read_numbers(f"--{name.replace('_', '-')}", asked[name])
    plots = [path for path in (plot, value_plot) if path]
    _check_outputs(report, plots, [source])
    with status_line() as status:
        case = read(source, options | {"target": named[0] if named else None}, status)
        targets = {name: case.policy(name) for name in named} if named else None
    _check_outputs(report, plots, case.inputs)
    from poisonlp.cli import audit_fields, audit_output

    focus = None if named else case.target
    if asked["details"] is None and not (json or report or plot):
        # The terminal shows one examined target, so no other is examined.
        asked["details"] = 1 if focus is None else 0
    with progress_bar("auditing") as progress:
        found = poisonlp.audit(case.model, targets, focus=focus, progress=progress, **asked, **case.options)
    for error in found.failures:
        note(f"note: a solve failed: {error}")
    with status_line() as status:
        status("drawing")
        written = _write(found, source.name, report, plot, value_plot)
    if json:
        print_json(audit_fields.audited(found))
    else:
        audit_output.summarise(found)
        if written:
            say(f"\nwrote {' and '.join(map(str, written))}")
    points = [point for each in found.targets for point in (each, *each.prices.values())]
    undecided = points and all(point.status == "unknown" for point in points)
    raise typer.Exit(Exit.UNDECIDED if undecided else Exit.ANSWER)


def _write(
    found: "poisonlp.Audit", title: str, report: Path | None, plot: Path | None, value_plot: Path | None
) -> list[Path]:
    from poisonlp.report.figures import save_figure

    written = []
    if report:
        found.write_report(report, title=title)
        written.append(report)
    for path, draw, lack in (
        (plot, poisonlp.cost_curves, "no examined target has an attack on its curves"),
        (value_plot, poisonlp.value_curves, "a value is guaranteed only for one player and a budget above 0"),
    ):
        if path is None:
            continue
        figure = draw(found)
        if figure is None:
            note(f"note: {lack}, so {path} was not written")
        else:
            save_figure(figure, path)
            written.append(path)
    return written


def _check_outputs(report: Path | None, plots: Sequence[Path], inputs: Sequence[Path]) -> None:
    from poisonlp.report.figures import check_figure_path

    if report:
        require_choice(f"{report}: a report's ending", report.suffix.lower(), (".html", ".htm"))
        check_output(report, inputs)
    for plot in plots:
        check_figure_path(plot, inputs)
    if len({plot.resolve() for plot in plots}) < len(plots):
        raise InputError(f"{plots[0]}: --plot and --value-plot need a file each")
