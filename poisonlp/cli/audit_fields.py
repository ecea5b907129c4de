"""A certificate and an audit as the objects that `--json` prints."""

from dataclasses import asdict
from typing import get_args

from poisonlp.auditing.certify.certificate import Certificate
from poisonlp.auditing.certify.guarantee import FIGURES
from poisonlp.auditing.curves import Setting
from poisonlp.auditing.findings import Detail, Exposure, Survey
from poisonlp.cli import fields
from poisonlp.report import audit_tables, certificate_tables
from poisonlp.report.wording import logged_rewards


def certified(certificate: Certificate) -> fields.Fields:
    plain = "finding", "radius", "radius_count", "rewards", "decisions", "ties", "value"
    guarantee = certificate.guarantee
    return {
        **{name: getattr(certificate, name) for name in plain},
        "weakest": [*map(asdict, certificate.weakest)],
        "weakest_untied": [*map(asdict, certificate.weakest_untied)],
        **(dict.fromkeys(FIGURES) if guarantee is None else guarantee.figures),
        "meaning": certificate_tables.meaning(certificate),
        "assumptions": certificate.assumptions,
    }


def audited(audit: Survey) -> fields.Fields:
    return {
        "finding": audit_tables.finding(audit),
        "certificate": None if audit.certificate is None else certified(audit.certificate),
        "guarantees": [] if audit.values is None else [each.figures for each in audit.values.guarantees],
        "targets": [_exposure(exposure) for exposure in audit.targets],
        "omitted": audit.omitted,
        "rewards": logged_rewards(audit.problem),
        "coverage": asdict(audit.coverage),
        "meaning": audit_tables.MEANING,
        "assumptions": audit.assumptions,
    }


def _exposure(exposure: Exposure) -> fields.Fields:
    plain = "target", "status", "cost", "name", "lower_bound", "edits", "error", "refusal", "value"
    return {
        **{name: getattr(exposure, name) for name in plain},
        "shared": asdict(exposure.shared),
        "prices": {whom: asdict(price) for whom, price in exposure.prices.items()},
        "detail": exposure.detail and _detail(exposure.detail),
    }


def _detail(detail: Detail) -> fields.Fields:
    found = fields.cost_slices(detail.result, "player", "step", "state")
    for setting in get_args(Setting):
        curve = detail.curves.get(setting)
        points = zip(curve.values, curve.points, strict=True) if curve else ()
        found |= fields.limit(f"max_{setting}", curve.limit if curve else None)
        found[f"{setting}_curve"] = [{setting: value, **asdict(point)} for value, point in points]
    return found | {"shifts": [*map(asdict, detail.shifts)], "learners": [*map(asdict, detail.lessons)]}
