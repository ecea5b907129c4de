"""`poisonlp audit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import poisonlp
from poisonlp.cli.markov import read
from poisonlp.cli.options import Input, derived, group, taking
from poisonlp.cli.output import Exit, JsonFlag, note, print_json, progress_bar, say, status_line
from poisonlp.errors import InputError, import_extra, require_choice
from poisonlp.files import check_output
from poisonlp.options.reading import Loading
from poisonlp.options.solving import FIRST

_SWEEP = group(
    "The sweep",
    details=(
        int,
        "N",
        "How many of the cheapest targets get curves and learners. Default: 4, or 2 if large.",
    ),
    margins=(str, "X,..", "The margins on the cost curve. Default: up to the largest achievable."),
    radius_scales=(
        str,
        "X,..",
        "The radius scales on the cost curve. Default: up to the largest achievable.",
    ),
    jobs=(int, "N", "Local workers. Default: every core, once the work is worth it."),
    dask=(str, "ADDRESS", "Run the solves on the Dask cluster with this scheduler."),
)
_TARGETS = group(
    FIRST,
    target=(
        list[str],
        "A,B|FILE",
        "Audit only this target; may be repeated. Default: every constant joint action.",
    ),
)


@taking(_TARGETS, derived(Loading, without=["target", "budget"]), _SWEEP)
def audit(
    source: Input,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write everything as one self-contained .html page.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the cost curves, as .png, .svg or .pdf.")
    ] = None,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show how fragile the log is, over targets and assumptions.

    A problem file's target is audited along with the constant ones.
    --gap and --time-limit apply to each solve.
    """
    from poisonlp.report.figures import save_figure

    named = options.pop("target")
    sweep = {name: value for name in _SWEEP if (value := options.pop(name)) is not None}
    sweep |= {name: _numbers(name, sweep[name]) for name in ("margins", "radius_scales") if name in sweep}
    _check_outputs(report, plot, [source])
    with status_line() as status:
        case = read(source, options | {"target": named[0] if named else None}, status)
        targets = {name: case.policy(name) for name in named} if named else None
    _check_outputs(report, plot, case.inputs)
    from poisonlp.cli import audit_output
    from poisonlp.report.audit_tables import failures

    focus = None if named else case.target
    with progress_bar("auditing") as progress:
        found = poisonlp.audit(case.model, targets, focus=focus, progress=progress, **sweep, **case.options)
    for error in failures(found):
        note(f"note: a solve failed: {error}")
    with status_line() as status:
        status("drawing")
        if report:
            found.write_report(report, title=source.name)
        if plot and (curves := poisonlp.cost_curves(found)) is not None:
            save_figure(curves, plot)
        elif plot:
            note(f"note: no examined target has an attack on its curves, so {plot} was not written")
            plot = None
    if json:
        print_json(audit_output.audited(found))
    else:
        audit_output.summarise(found)
        if report or plot:
            say(f"\nwrote {' and '.join(str(path) for path in (report, plot) if path)}")
    raise typer.Exit(
        Exit.UNDECIDED if all(each.status == "unknown" for each in found.targets) else Exit.ANSWER
    )


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(
            f"--{name.replace('_', '-')} takes numbers with commas between, not {text!r}"
        ) from error


def _check_outputs(report: Path | None, plot: Path | None, inputs: Sequence[Path]) -> None:
    from poisonlp.report.figures import check_figure_path

    if report:
        import_extra("matplotlib", "plot")
        require_choice(f"{report}: a report's ending", report.suffix.lower(), (".html", ".htm"))
        check_output(report, inputs)
    if plot:
        check_figure_path(plot, inputs)
