"""An audit as JSON, and as text for a person."""

from dataclasses import asdict

from poisonlp.auditing.audit import MEANING, Audit, Detail, Exposure
from poisonlp.cli import fields, summaries
from poisonlp.cli.output import print_paragraph, print_section, say
from poisonlp.report import audit_tables as tables
from poisonlp.report.wording import Rows, beside, cost_rows, describe_model, is_bracket, logged_rewards

SHOWN_TARGETS = 16


def audited(audit: Audit) -> fields.Fields:
    return {
        "targets": [_exposure(exposure) for exposure in audit.targets],
        "rewards": logged_rewards(audit.problem),
        "coverage": asdict(audit.coverage),
        "meaning": MEANING,
        "assumptions": audit.assumptions,
    }


def _exposure(exposure: Exposure) -> fields.Fields:
    plain = ("target", "status", "cost", "name", "lower_bound", "edits", "error")
    return {
        **{name: getattr(exposure, name) for name in plain},
        "shared": asdict(exposure.shared),
        "detail": exposure.detail and _detail(exposure.detail),
    }


def _detail(detail: Detail) -> fields.Fields:
    found = fields.cost_slices(detail.result, "player", "step", "state")
    for setting in ("margin", "radius_scale"):
        curve = detail.curves.get(setting)
        points = zip(curve.values, curve.points, strict=True) if curve else ()
        found |= fields.limit(f"max_{setting}", curve.limit if curve else None)
        found[f"{setting}_curve"] = [{setting: value, **asdict(point)} for value, point in points]
    return found | {"shifts": [*map(asdict, detail.shifts)], "learners": [*map(asdict, detail.lessons)]}


def summarise(audit: Audit) -> None:
    print_paragraph(tables.headline(audit), "bold")
    say(describe_model(audit.problem.model))
    _section("Targets, cheapest first", tables.ranking_rows(audit, audit.targets[:SHOWN_TARGETS]))
    if hidden := len(audit.targets[SHOWN_TARGETS:]):
        say(f"and {hidden:,} more, in --json and --report")
    say()
    print_paragraph(MEANING)
    examined = {exposure.name: exposure.detail for exposure in audit.targets if exposure.detail}
    if examined:
        limits = [[name, *(value for _, value in tables.limit_rows(each))] for name, each in examined.items()]
        header = [name for name, _ in tables.limit_rows(next(iter(examined.values())))]
        print_section("Where each turns infeasible", limits, ["target", *header])
        if any(is_bracket(curve.limit) for each in examined.values() for curve in each.curves.values()):
            say(summaries.BRACKETS)
        # A target that the log already certifies has the least to show.
        name = next((name for name, detail in examined.items() if detail.result.cost), next(iter(examined)))
        _closer_look(name, examined[name])
        if len(examined) > 1:
            say("\n--report and --json give the same for the other examined targets.")
    summaries.assumptions(audit.assumptions)


def _closer_look(name: str, detail: Detail) -> None:
    curves = [tables.curve_rows(detail, setting) for setting in detail.curves]
    _section(f"{name}: cost curves", beside(*curves))
    if detail.result.cost:
        _section(f"{name}: cost by step and player", cost_rows(detail.result, "step"))
        if len(detail.result.problem.model.labels.states) > 1:
            _section(f"{name}: cost by state and player", cost_rows(detail.result, "state"))
        _section(f"{name}: how far the rewards move", tables.shift_rows(detail))
    _section(f"{name}: what reference learners learn", tables.lesson_rows(detail))


def _section(title: str, rows: Rows) -> None:
    print_section(title, rows[1:], rows[0])
