"""A certificate and an audit as text for a person."""

from poisonlp.auditing.certify.certificate import Certificate
from poisonlp.auditing.findings import Detail, Survey
from poisonlp.cli import summaries
from poisonlp.cli.output import print_paragraph, print_table, say
from poisonlp.report import audit_tables as tables
from poisonlp.report import certificate_tables as certified
from poisonlp.report import detail_tables as detailed
from poisonlp.report.wording import Rows, beside, describe_model, exact, is_bracket, number

SHOWN_TARGETS = 16


def summarise_certificate(certificate: Certificate) -> None:
    print_paragraph(certificate.finding, "bold")
    print_table([*certified.radius_rows(certificate), ["data", describe_model(certificate.problem.model)]])
    _decisions(certificate)
    if (guarantee := certificate.guarantee) is not None:
        _heading(f"With a budget of {number(guarantee.budget)}")
        print_paragraph(certified.value_summary(certificate, guarantee))
        rows = [
            ["learned policy", exact(guarantee.worst_value)],
            ["robust policy", exact(guarantee.robust_value)],
        ]
        if exact(guarantee.robust_bound) != exact(guarantee.robust_value):
            rows.append(["best possible", exact(guarantee.robust_bound)])
        print_table(rows)
        print_paragraph(certified.GUARANTEE_MEANING)
    summaries.assumptions(certificate.assumptions)


def _decisions(certificate: Certificate) -> None:
    for title, rows in certified.decision_tables(certificate).items():
        _section(title, rows)
    say()
    print_paragraph(certified.meaning(certificate))


def summarise(audit: Survey) -> None:
    print_paragraph(tables.finding(audit), "bold")
    say(describe_model(audit.problem.model))
    if (certificate := audit.certificate) is not None:
        _heading(tables.QUESTIONS[0])
        print_table(certified.radius_rows(certificate))
        _decisions(certificate)
        if audit.values is not None:
            _heading(tables.QUESTIONS[1])
            print_paragraph(certified.value_summary(certificate, audit.values.first))
            _print_headed(certified.guarantee_rows(audit.values.guarantees))
            say()
            print_paragraph(certified.GUARANTEE_MEANING)
    _prices(audit)
    if audit.targets:
        _audited(audit)
    summaries.assumptions(audit.assumptions)


def _prices(audit: Survey) -> None:
    _heading(tables.QUESTIONS[2])
    if audit.targets:
        print_paragraph(tables.price_summary(audit))
        _print_headed(tables.price_rows(audit, audit.targets[:SHOWN_TARGETS]))
        if hidden := len(audit.targets[SHOWN_TARGETS:]):
            say(f"and {hidden:,} more, in --json and --report")
        say()
        print_paragraph(" ".join([tables.MEANING, *tables.price_legend(audit)]))
    for text in tables.omissions(audit):
        print_paragraph(text)


def _audited(audit: Survey) -> None:
    _heading(tables.audited_title(audit))
    print_paragraph(tables.headline(audit))
    if tables.any_attack(audit):
        _print_headed(tables.ranking_rows(audit, audit.targets[:SHOWN_TARGETS]))
    examined = detailed.worth_showing(audit)
    if not examined:
        return
    header = [name for name, _ in detailed.limit_rows(next(iter(examined.values())))]
    limits = [[name, *(value for _, value in detailed.limit_rows(each))] for name, each in examined.items()]
    _section("Where the attack turns infeasible", [["target", *header], *limits])
    if any(is_bracket(curve.limit) for each in examined.values() for curve in each.curves.values()):
        say(summaries.BRACKETS)
    # A target that the log already certifies has the least to show.
    name = next((name for name, detail in examined.items() if detail.result.cost), next(iter(examined)))
    _closer_look(name, examined[name])
    if len(audit.targets) > 1:
        say("\n--report and --json give the same for several targets.")


def _closer_look(name: str, detail: Detail) -> None:
    _section(
        f"{name}: cost curves", beside(*(detailed.curve_rows(detail, setting) for setting in detail.curves))
    )
    if detail.result.cost:
        for title, rows in detailed.cost_tables(detail.result).items():
            _section(f"{name}: {title}", rows)
        _section(f"{name}: how far the rewards move", detailed.shift_rows(detail))
    _section(f"{name}: what reference learners learn", detailed.lesson_rows(detail))


def _heading(title: str) -> None:
    say(f"\n{title}", "bold cyan")


def _section(title: str, rows: Rows) -> None:
    if len(rows) > 1:
        _heading(title)
        _print_headed(rows)


def _print_headed(rows: Rows) -> None:
    print_table(rows[1:], rows[0])
