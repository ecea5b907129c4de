"""The `poisonlp` command."""

import logging
import sys
from typing import Annotated

import typer

from poisonlp.cli import audit, certify, game, markov
from poisonlp.cli.options import HelpLast
from poisonlp.cli.output import Exit, note, say, with_flags
from poisonlp.errors import InputError, ProofError

app = typer.Typer(
    help="How small a change to logged rewards makes every rational learner adopt a given policy?",
    epilog="Exit codes: 0 answer, 2 bad input, 3 infeasible or not certified, 4 undecided, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (
    markov.solve,
    markov.check,
    markov.verify,
    certify.certify,
    audit.audit,
    markov.export,
    markov.generate,
):
    app.command(cls=HelpLast, no_args_is_help=True)(command)
app.add_typer(game.app, name="game")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"poisonlp {version('poisonlp')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar=" ", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"note: {record.getMessage() if record.args else with_flags(record.msg)}")


def main() -> None:
    """Run the command in `sys.argv`, and raise SystemExit."""
    logger = logging.getLogger("poisonlp")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Notes()]
    try:
        app(prog_name="poisonlp")
    except (InputError, OSError) as error:
        note(f"error: {with_flags(error)}")
        sys.exit(Exit.BAD_INPUT)
    except ProofError as error:
        note(f"error: no answer can be trusted: {error}")
        sys.exit(Exit.UNDECIDED)
    except MemoryError:
        advice = "; use fewer states or steps, or --stream for a very long log"
        note("error: out of memory" + ("" if sys.argv[1:2] == ["game"] else advice))
        sys.exit(Exit.UNDECIDED)
