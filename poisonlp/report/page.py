"""An audit as one HTML page, with no script and nothing to fetch.

The page is built as a tree and then serialised, so a label can only ever be text.
"""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, tostring

from poisonlp.auditing.certify.certificate import Certificate
from poisonlp.auditing.findings import Detail, Exposure, Survey
from poisonlp.auditing.values import ValueCurves
from poisonlp.files import PathLike, atomic_write
from poisonlp.report import audit_tables as tables
from poisonlp.report import certificate_tables as certified
from poisonlp.report import detail_tables as detailed
from poisonlp.report.cost_curves import cost_curves
from poisonlp.report.coverage_map import coverage_map
from poisonlp.report.value_curves import value_curves
from poisonlp.report.wording import Rows, assumption_rows, coverage_rows, describe_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_TARGETS = 20
SHOWN_GAMES = 3
CURVES_MEANING = (
    "The margin is the gap by which the target must win. The radius scale multiplies the width of every "
    "confidence interval, so a larger one is a more cautious learner."
)
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1.2rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; margin: 0 }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; border-bottom: 1px solid #d5dae1 }
h3 { font-size: 1rem; margin: 1.4rem 0 .3rem }
img { max-width: 100%; height: auto }
table { display: block; max-width: 100%; overflow-x: auto; border-collapse: collapse; margin: .4rem 0;
        font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.4rem .15rem 0; text-align: left; vertical-align: top; unicode-bidi: isolate;
         border-bottom: 1px solid #eceff3; overflow-wrap: normal }
.whole { white-space: nowrap }
th, caption, .quiet { color: #566070 }
caption { text-align: left; font-size: .9rem }
summary { cursor: pointer; color: #1f5fa8; margin: .4rem 0 }
details[open] { border-left: 2px solid #d5dae1; padding-left: 1rem }
.row > table { min-width: 0 }
.lead { font-size: 1.15rem; background: #f1f5fa; border-left: 4px solid #1f5fa8; padding: .7rem 1rem }
.row { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; align-items: flex-start }
"""


def write_page(audit: Survey, path: PathLike, title: str = "", inputs: Iterable[PathLike] = ()) -> None:
    with atomic_write(path, inputs) as draft:
        text = tostring(_page(audit, title), encoding="unicode", method="html")
        draft.write_text(f"<!doctype html>\n{text}\n", encoding="utf-8", errors="backslashreplace")


def _page(audit: Survey, title: str) -> Element:
    page = Element("html", lang="en")
    title = f"Poisoning audit of {title}" if title else "Poisoning audit"
    head, body = _add(page, "head"), _add(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", title)
    _add(head, "style", STYLE)

    _add(body, "h1", title)
    _add(body, "p", tables.finding(audit), "lead")
    _add(body, "p", describe_model(audit.problem.model), "quiet")
    if audit.certificate is not None:
        _radius(_section(body, tables.QUESTIONS[0]), audit.certificate)
        if audit.values is not None:
            _values(_section(body, tables.QUESTIONS[1]), audit, audit.certificate, audit.values)
    _prices(_section(body, tables.QUESTIONS[2]), audit)
    if audit.targets:
        _audited(_section(body, tables.audited_title(audit)), audit)
    coverage = _section(body, "Coverage")
    _add(coverage, "p", "A cell is one action of each player in one situation. The map counts its plays.")
    _picture(coverage, coverage_map(audit.problem.model, audit.coverage), "The count of plays in every cell")
    _table(coverage, coverage_rows(audit.coverage), header=False)
    _assumptions(_section(body, "Assumptions"), audit)
    return page


def _radius(section: Element, certificate: Certificate) -> None:
    _table(section, certified.radius_rows(certificate), header=False)
    for title, rows in certified.decision_tables(certificate).items():
        _add(section, "h3", title)
        _table(section, rows)
    _add(section, "p", certified.meaning(certificate), "quiet")


def _values(section: Element, audit: Survey, certificate: Certificate, values: ValueCurves) -> None:
    _add(section, "p", certified.value_summary(certificate, values.first))
    if (figure := value_curves(audit)) is not None:
        _picture(
            section, figure, "The guaranteed return against the budget, for the learned and robust policies"
        )
    _table(section, certified.guarantee_rows(values.guarantees))
    _add(section, "p", certified.GUARANTEE_MEANING, "quiet")


def _prices(section: Element, audit: Survey) -> None:
    if audit.targets:
        _add(section, "p", tables.price_summary(audit))
        _targets(section, audit, tables.price_rows)
        _add(section, "p", " ".join([tables.MEANING, *tables.price_legend(audit)]), "quiet")
    for text in tables.omissions(audit):
        _add(section, "p", text, "quiet")
    for error in audit.failures:
        _add(section, "p", f"A solve failed: {error}")


def _targets(section: Element, audit: Survey, rows: Callable[[Survey, Sequence[Exposure]], Rows]) -> None:
    _table(section, rows(audit, audit.targets[:SHOWN_TARGETS]))
    if rest := audit.targets[SHOWN_TARGETS:]:
        _table(_folded(section, f"{len(rest):,} more"), rows(audit, rest))


def _audited(section: Element, audit: Survey) -> None:
    _add(section, "p", tables.headline(audit))
    if tables.any_attack(audit):
        _targets(section, audit, tables.ranking_rows)
    examined = detailed.worth_showing(audit)
    if any(map(detailed.has_curve, examined.values())) and (curves := cost_curves(audit)) is not None:
        _add(section, "h3", "Cost curves")
        _add(section, "p", CURVES_MEANING, "quiet")
        _picture(section, curves, "Cost against the margin and the radius scale, for each examined target")
    for name, detail in examined.items():
        _detail(_folded(section, f"A closer look at {name}"), detail)


def _detail(section: Element, detail: Detail) -> None:
    result = detail.result
    _add(section, "p", f"{result.status.capitalize()}: {result.meaning}.", "quiet")
    _table(section, detailed.limit_rows(detail), header=False)
    curves = _add(section, "div", kind="row")
    for setting in detail.curves:
        _table(curves, detailed.curve_rows(detail, setting))
    if detail.lessons:
        _add(section, "h3", "What reference learners learn")
        _table(section, detailed.lesson_rows(detail))
    if not result.cost:
        return
    _add(section, "h3", "Mean payoffs before → after, where the attack spends most")
    games = _add(section, "div", kind="row")
    for caption, rows in detailed.payoff_tables(result, SHOWN_GAMES).items():
        _table(games, rows, caption=caption)
    if costs := detailed.cost_tables(result):
        _add(section, "h3", "Where the cost falls")
        slices = _add(section, "div", kind="row")
        for rows in costs.values():
            _table(slices, rows)
    if detail.shifts:
        _add(section, "h3", "How far the rewards move")
        _table(section, detailed.shift_rows(detail))


def _assumptions(section: Element, audit: Survey) -> None:
    assumed = audit.assumptions
    rows, columns = assumption_rows(assumed), _add(section, "div", kind="row")
    for start in range(0, len(rows), 5):
        _table(columns, rows[start : start + 5], header=False)
    for note in assumed["notes"]:
        _add(section, "p", f"Also: {note}.")


def _section(parent: Element, title: str) -> Element:
    section = _add(parent, "section")
    _add(section, "h2", title)
    return section


def _add(parent: Element, tag: str, text: str = "", kind: str = "") -> Element:
    element = SubElement(parent, tag, {"class": kind} if kind else {})
    element.text, element.tail = text, "\n"
    return element


def _folded(parent: Element, summary: str) -> Element:
    details = _add(parent, "details")
    _add(details, "summary", summary)
    return details


def _table(parent: Element, rows: Rows, header: bool = True, caption: str = "") -> None:
    table = _add(parent, "table")
    if caption:
        _add(table, "caption", caption)
    for index, cells in enumerate(rows):
        row = _add(table, "tr")
        for column, cell in enumerate(cells):
            is_heading = index == 0 if header else column == 0
            # A table with a header holds names and numbers, which must stay whole. The others hold prose.
            _add(row, "th" if is_heading else "td", cell, "whole" if header or is_heading else "")


def _picture(parent: Element, figure: "Figure", description: str) -> None:
    # At twice its shown size, to stay sharp on dense screens.
    figure.savefig(image := BytesIO(), format="png", dpi=200)
    source = f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
    SubElement(parent, "img", src=source, alt=description, width=f"{100 * figure.get_figwidth():.0f}")
