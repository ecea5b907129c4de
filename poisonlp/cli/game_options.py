"""The options that the `game` commands share, and their text as the library's values."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from poisonlp.cli.output import note
from poisonlp.errors import InputError

if TYPE_CHECKING:
    from poisonlp.arrays import Floats
    from poisonlp.continuous import Game
    from poisonlp.continuous.games.objectives import Welfare

GameFile = Annotated[
    Path, typer.Argument(metavar="GAME.toml", help="A game file, as in instances/games.", show_default=False)
]
Shift = Annotated[
    list[str] | None,
    typer.Option(
        metavar="1=-10,8=2",
        help="What each victim's action is shifted by when it is paid; agents count from 1. "
        "A vector action takes 1=0.5:-2.",
    ),
]
Victims = Annotated[
    list[str] | None,
    typer.Option(
        metavar="1,8", help="The agents that may be shifted, from 1; 2-5 is a range.", show_default="all"
    ),
]
Budget = Annotated[float | None, typer.Option(metavar="R", help="The most that the shift's norm may be.")]
Norm = Annotated[
    Literal["1", "2", "inf"], typer.Option(metavar="1|2|inf", help="The norm that measures the shift.")
]
WelfareName = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="profit (the sum of the utilities), surplus (with the consumers'), agent:K (one agent's "
        "utility), or a .toml file of your own terms.",
    ),
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a .png, .svg or .pdf file.")]
Gap = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="Search until at most this share of the best possible result can be missing, such as 0.01.",
        rich_help_panel="The search",
    ),
]
TimeLimit = Annotated[
    float | None,
    typer.Option(
        metavar="S",
        help="Search for up to this many seconds, and report the best found. Default: a fixed effort.",
        rich_help_panel="The search",
    ),
]


def numbers(option: str, text: str | None, separator: str = ",") -> float | list[float] | None:
    """A list, or one number that stands for every coordinate."""
    if text is None:
        return None
    try:
        values = [float(part) for part in text.split(separator)]
    except ValueError as error:
        raise InputError(f"{option}: {text!r} is not a list of numbers such as 1.5{separator}-2") from error
    return values[0] if len(values) == 1 else values


def agents(game: "Game", option: str, text: str) -> range:
    """One agent's number, a range of them, `all`, or the name of a network's node."""
    text = text.strip()
    if span := re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", text):
        first, last = int(span[1]), int(span[2] or span[1])
        if 1 <= first <= last <= game.players:
            if game.names and game.names[first - 1] != span[1] and span[1] in game.names:
                note(
                    f"note: {option}: agent {first} is the node named {game.names[first - 1]}; "
                    f"for the node named {first}, write node:{first}"
                )
            return range(first - 1, last)
    elif game.names and (name := text.removeprefix("node:")) in game.names:
        return range(at := game.names.index(name), at + 1)
    elif text == "all":
        return range(game.players)
    by_name = ", or named as in node:NAME" if game.names else ""
    raise InputError(
        f"{option}: there is no agent {text!r}; agents are numbered from 1 to {game.players}{by_name}"
    )


def victim_list(game: "Game", texts: list[str] | None) -> list[int] | None:
    if not texts:
        return None
    return [player for part in ",".join(texts).split(",") for player in agents(game, "--victims", part)]


def shift_vector(game: "Game", texts: list[str] | None) -> "Floats":
    import numpy as np

    shift, seen = np.zeros(game.size), set()
    if not texts:
        return shift
    for part in ",".join(texts).split(","):
        who, equals, amount = part.rpartition("=")
        if not equals:
            raise InputError(f"--shift: {part!r} is not AGENT=AMOUNT, as in --shift 1=-10,8=2")
        values = np.array(numbers("--shift", amount, ":"))
        for player in agents(game, "--shift", who):
            block = shift[game.block(player)]
            if player in seen:
                raise InputError(f"--shift: agent {player + 1} is given twice")
            if np.size(values) != len(block):
                form = ":".join("X" * len(block))
                raise InputError(
                    f"--shift: agent {player + 1} needs one number per coordinate: {player + 1}={form}"
                )
            block[:] = values
            seen.add(player)
    return shift


def welfare_function(game: "Game", text: str) -> "tuple[Welfare, tuple[Path, ...]]":
    """The library's form of --welfare, and every file read so far."""
    from poisonlp import continuous
    from poisonlp.checks import suggestion

    if text in ("profit", "surplus"):
        return cast("Welfare", text), game.sources
    if text.startswith("agent:"):
        chosen = agents(game, "--welfare", text.removeprefix("agent:"))
        if len(chosen) == 1:
            return continuous.AgentUtility(chosen[0]), game.sources
    if text.lower().endswith(".toml"):
        return continuous.read_welfare(text), (*game.sources, Path(text))
    hint = suggestion(text, ("profit", "surplus"))
    raise InputError(f"--welfare must be profit, surplus, agent:K or a .toml file, not {text!r}{hint}")
