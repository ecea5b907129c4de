"""`poisonlp certify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import poisonlp
from poisonlp.auditing.options import Certifying
from poisonlp.cli.markov import read
from poisonlp.cli.options import Input, derived, taking
from poisonlp.cli.output import JsonFlag, note, print_json, say, status_line
from poisonlp.errors import InputError
from poisonlp.files import check_output
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading

# The goal, the radii and the attack's form have no part in a certificate.
_UNUSED = (
    *("target", "forbid", "margin", "value", "budget"),
    *("learner", "reward_radius", "transition_radius", "delta", "radius_scale", "known_transitions"),
    *("intervals", "future", "states", "cost", "edits", "reward_values", "solver", "threads"),
)


@taking(derived(Certifying), derived(Loading, without=_UNUSED))
def certify(
    source: Input,
    out: Annotated[
        Path | None,
        typer.Option(metavar="POLICY", help="Write the policy with the best guarantee for the budget."),
    ] = None,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Prove how much tampering it takes to change what is learned.

    The proof is about the maximum-likelihood learner, and changes to rewards.
    """
    from poisonlp.data.formats import check_table_path

    asked = {name: options.pop(name) for name in declared(Certifying)}
    if out and asked["budget"] is None:
        raise InputError("--out writes the policy that best withstands a budget, so give --budget too")
    if out:
        check_table_path(out, [source])
    with status_line() as status:
        case = read(source, options | {"learner": "maximum-likelihood"}, status)
        from poisonlp.cli import audit_fields, audit_output

        if out:
            check_output(out, case.inputs)
        if (cost := case.options.pop("cost", "l1")) != "l1":
            note(f"note: {source}: certify measures a change by its total and its count, not by cost {cost}")
        status("certifying")
        certificate = poisonlp.certify(case.model, progress=status, **asked, **case.options)
        if out:
            certificate.write_policy(out, inputs=case.inputs)
    if json:
        print_json(audit_fields.certified(certificate) | {"out": out and str(out)})
        return
    audit_output.summarise_certificate(certificate)
    if out:
        say(f"\nwrote {out}")
