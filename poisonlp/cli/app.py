"""The `poisonlp` command."""

import logging
import sys

import typer

from poisonlp.cli import game
from poisonlp.cli.output import Exit, note
from poisonlp.errors import InputError

app = typer.Typer(
    help="How small a change to logged rewards makes every rational learner adopt a given policy?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(game.app, name="game")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"note: {record.getMessage()}")


def main() -> None:
    logger = logging.getLogger("poisonlp")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Notes()]
    try:
        app(prog_name="poisonlp")
    except InputError as error:
        note(f"error: {error}")
        sys.exit(Exit.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
