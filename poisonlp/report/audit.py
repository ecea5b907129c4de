"""`poisonlp.audit`: what the survey of a log found, with the ways to show it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Unpack, get_args

from poisonlp.auditing.aims import Targets
from poisonlp.auditing.findings import Exposure, Survey
from poisonlp.auditing.options import AuditKeywords
from poisonlp.auditing.prices import WHOM, Point
from poisonlp.auditing.surveying import survey
from poisonlp.errors import import_extra, require_choice
from poisonlp.files import PathLike
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.model import Model
from poisonlp.notebook import html_table
from poisonlp.report import audit_tables, certificate_tables
from poisonlp.report.page import SHOWN_TARGETS, write_page
from poisonlp.report.wording import Rows

if TYPE_CHECKING:
    import pandas as pd

Table = Literal["targets", "weakest", "guarantees", "curves"]
Record = dict[str, object]


class Audit(Survey):
    """What `audit` returns. `Survey` describes its fields."""

    def __repr__(self) -> str:
        return f"Audit({self.finding!r}, {len(self.targets)} targets)"

    @property
    def finding(self) -> str:
        """The audit in one plain sentence."""
        return audit_tables.finding(self)

    def write_report(self, path: PathLike, *, title: str = "", inputs: Iterable[PathLike] = ()) -> None:
        """Write one self-contained HTML page, atomically.

        Parameters
        ----------
        path : the file to write.
        title : what was audited, for the page's heading.
        inputs : files that must not be overwritten, such as `case.inputs`.
        """
        write_page(self, path, title, inputs)

    def to_frame(self, table: Table = "targets") -> "pd.DataFrame":
        """One of the audit's tables, in the user's labels.

        Parameters
        ----------
        table : "targets" has a row for each target, "weakest" for each of the weakest decisions, "guarantees"
            for each budget, and "curves" for each point on a cost curve.
        """
        require_choice("table", table, get_args(Table))
        if table == "weakest" and self.certificate is not None:
            return self.certificate.to_frame()
        records: list[Record] = []
        if table == "targets":
            records = [_target_record(exposure) for exposure in self.targets]
        elif table == "curves":
            records = [record for exposure in self.targets for record in _curve_records(exposure)]
        elif table == "guarantees" and self.values is not None:
            records = [{**each.figures} for each in self.values.guarantees]
        return import_extra("pandas", "pandas").DataFrame(records)

    def _repr_html_(self) -> str:
        titled: dict[str, Rows] = {}
        if self.certificate is not None:
            titled |= certificate_tables.decision_tables(self.certificate)
        if self.values is not None:
            titled[audit_tables.QUESTIONS[1]] = certificate_tables.guarantee_rows(self.values.guarantees)
        titled[audit_tables.QUESTIONS[2]] = audit_tables.price_rows(self, self.targets[:SHOWN_TARGETS])
        facts = [] if self.certificate is None else certificate_tables.radius_rows(self.certificate)
        tables = (html_table(title, rows[1:], rows[0]) for title, rows in titled.items())
        return html_table(self.finding, facts) + "".join(tables)


def _point_record(point: Point, prefix: str = "") -> Record:
    numbers = {"cost": point.cost, "lower_bound": point.lower_bound}
    # NaN keeps a column numeric, even where no target has an attack.
    record = {name: float("nan") if value is None else value for name, value in numbers.items()}
    return {prefix + name: value for name, value in {"status": str(point.status), **record}.items()}


def _target_record(exposure: Exposure) -> Record:
    record = {"target": exposure.name, **_point_record(exposure), "edits": exposure.edits}
    record |= _point_record(exposure.shared, "shared_")
    for whom in WHOM:
        if price := exposure.prices.get(whom):
            prefix = whom.replace("-", "_")
            record |= _point_record(price, f"{prefix}_")
            if price.nash is not None:
                record |= _point_record(price.nash, f"{prefix}_nash_")
    return record if exposure.value is None else record | {"value": exposure.value}


def _curve_records(exposure: Exposure) -> list[Record]:
    curves = {} if exposure.detail is None else exposure.detail.curves
    return [
        {"target": exposure.name, "setting": setting, "at": value, **_point_record(point)}
        for setting, curve in curves.items()
        for value, point in zip(curve.values, curve.points, strict=True)
    ]


def audit(
    model: Model, targets: Targets | None = None, *, focus: Target = None, **keywords: Unpack[AuditKeywords]
) -> Audit:
    """How little changes what is learned from a log, what that can cost, and what dictating a policy costs.

    Parameters
    ----------
    model : from `Model.from_arrays` or `poisonlp.load`.
    targets : a list of targets, or a mapping from names to targets. By default every constant joint action
        and, for a log with states, the worst policy and avoiding the learned actions.
    focus : one more target, which is always examined.
    keywords : those of `solve`, and those in `poisonlp.auditing.options.Auditing`. `progress` takes the jobs
        done and the jobs known so far.
    """
    return Audit(**vars(survey(model, targets, focus, **keywords)))
