"""An audit as one HTML page, with no script and nothing to fetch.

The page is built as a tree and then serialised, so a label can only ever be text.
"""

from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, tostring

from poisonlp.auditing.audit import MEANING, Audit, Detail
from poisonlp.files import PathLike, atomic_write
from poisonlp.report import audit_tables as tables
from poisonlp.report.cost_curves import cost_curves
from poisonlp.report.coverage_map import coverage_map
from poisonlp.report.wording import Rows, assumption_rows, cost_rows, coverage_rows, describe_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_TARGETS = 20
SHOWN_GAMES = 3
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1.2rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin: 0 }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; border-bottom: 1px solid #d5dae1 }
h3 { font-size: 1rem; margin: 1.4rem 0 .3rem }
img { max-width: 100%; height: auto }
table { display: block; max-width: 100%; overflow-x: auto; border-collapse: collapse; margin: .4rem 0;
        font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem .15rem 0; text-align: left; vertical-align: top; unicode-bidi: isolate;
         border-bottom: 1px solid #eceff3; overflow-wrap: break-word; max-width: 28rem }
th, caption, .quiet { color: #566070 }
caption { text-align: left; font-size: .9rem }
summary { cursor: pointer; color: #1f5fa8 }
.lead { font-size: 1.15rem; background: #f1f5fa; border-left: 4px solid #1f5fa8; padding: .7rem 1rem }
.row { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; align-items: flex-start }
"""


def write_page(audit: Audit, path: PathLike, title: str = "", inputs: Iterable[PathLike] = ()) -> None:
    with atomic_write(path, inputs) as draft:
        text = tostring(_page(audit, title), encoding="unicode", method="html")
        draft.write_text(f"<!doctype html>\n{text}\n", encoding="utf-8", errors="backslashreplace")


def _page(audit: Audit, title: str) -> Element:
    page = Element("html", lang="en")
    title = f"Poisoning audit{f' of {title}' * bool(title)}"
    head, body = _add(page, "head"), _add(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", title)
    _add(head, "style", STYLE)

    _add(body, "h1", title)
    _add(body, "p", describe_model(audit.problem.model), "quiet")
    _add(body, "p", tables.headline(audit), "lead")
    _add(body, "p", MEANING)
    _add(body, "h2", "Targets, cheapest first")
    _table(body, tables.ranking_rows(audit, audit.targets[:SHOWN_TARGETS]))
    if rest := audit.targets[SHOWN_TARGETS:]:
        _table(_folded(body, f"{len(rest):,} more"), tables.ranking_rows(audit, rest))
    for error in tables.failures(audit):
        _add(body, "p", f"A solve failed: {error}")
    if (curves := cost_curves(audit)) is not None:
        _add(body, "h2", "Cost curves")
        _picture(body, curves, "Cost against the margin and the radius scale, for each examined target")
    _add(body, "h2", "Coverage")
    _picture(body, coverage_map(audit.problem.model, audit.coverage), "The count of plays in every cell")
    _table(body, coverage_rows(audit.coverage), header=False)
    _add(body, "h2", "Assumptions")
    rows, assumed = assumption_rows(audit.assumptions), _add(body, "div", kind="row")
    for start in range(0, len(rows), 5):
        _table(assumed, rows[start : start + 5], header=False)
    for note in audit.assumptions["notes"]:
        _add(body, "p", f"Also: {note}.")
    for exposure in audit.targets:
        if exposure.detail:
            section = _add(body, "section")
            _add(section, "h2", f"Target {exposure.name}: {tables.describe_point(exposure)}")
            _detail(section, exposure.detail)
    return page


def _detail(section: Element, detail: Detail) -> None:
    result = detail.result
    _add(section, "p", f"{result.status.capitalize()}: {result.meaning}.", "quiet")
    _table(section, tables.limit_rows(detail), header=False)
    curves = _add(_folded(section, "The curves' values"), "div", kind="row")
    for setting in detail.curves:
        _table(curves, tables.curve_rows(detail, setting))
    _add(section, "h3", "What reference learners learn")
    _table(section, tables.lesson_rows(detail))
    if not result.cost:
        return
    _add(section, "h3", "Mean payoffs before → after, where the attack spends most")
    games = _add(section, "div", kind="row")
    for caption, rows in tables.payoff_tables(result, SHOWN_GAMES).items():
        _table(games, rows, caption=caption)
    _add(section, "h3", "Where the cost falls")
    slices = _add(section, "div", kind="row")
    for axis in ("step", "state")[: 1 + (len(result.problem.model.labels.states) > 1)]:
        _table(slices, cost_rows(result, axis))
    _add(section, "h3", "How far the rewards move")
    _table(section, tables.shift_rows(detail))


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
            _add(row, "td" if (index if header else column) else "th", cell)


def _picture(parent: Element, figure: "Figure", description: str) -> None:
    # At twice its shown size, to stay sharp on dense screens.
    figure.savefig(image := BytesIO(), format="png", dpi=200)
    source = f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
    SubElement(parent, "img", src=source, alt=description, width=f"{100 * figure.get_figwidth():.0f}")
