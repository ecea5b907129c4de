"""The options for reading a log, for making a model of it, and of a problem file."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from poisonlp.options.declaration import Option
from poisonlp.options.solving import ATTACKER, FIRST, LEARNER, Array, Effort, Program, Settings, SideTable

# Several names are a list, or one text with commas.
Names = str | Sequence[str] | None
Labels = str | int | float | Sequence[str | int | float] | None

COLUMNS = "The log's columns, where their names differ"
READING = "Reading the log"
STEPS = "Steps and episodes"


class Reading(TypedDict, total=False):
    """How to read a log.

    A column option that is not given looks for its own name; "" means that there is none.
    """

    episode: Annotated[Names, Option(COLUMNS, "What identifies an episode.", "COL,..")]
    step: Annotated[
        str | None,
        Option(COLUMNS, "The step within the episode. Without one, each play is a one-shot game.", "COL"),
    ]
    state: Annotated[Names, Option(COLUMNS, "The state. Without one, there is a single state.", "COL,..")]
    actions: Annotated[Names, Option(COLUMNS, "Each player's action; one column in a long log.", "COL,..")]
    rewards: Annotated[Names, Option(COLUMNS, "Each player's reward; one column in a long log.", "COL,..")]
    player: Annotated[str | None, Option(COLUMNS, "The player, in a long log.", "COL")]
    next_state: Annotated[Names, Option(COLUMNS, "Default: the state of the episode's next row.", "COL,..")]
    terminated: Annotated[str | None, Option(COLUMNS, "Flags the play after which the game was over.", "COL")]
    truncated: Annotated[
        str | None, Option(COLUMNS, "Flags the play after which only the recording stopped.", "COL")
    ]
    done: Annotated[
        str | None,
        Option(COLUMNS, "Flags an episode's last play, without saying which of those it was.", "COL"),
    ]
    lock_rows: Annotated[
        Names,
        Option(ATTACKER, "A column of flags, or one a player, on rewards that must not change.", "COL,.."),
    ]
    turn_based: Annotated[
        bool, Option(STEPS, "A row is one move, and the player column names the mover.", default=False)
    ]
    pool: Annotated[bool, Option(STEPS, "Take every play as a one-shot game.", default=False)]
    state_from: Annotated[
        Literal["previous-action"] | None, Option(STEPS, "The state is the last joint action.")
    ]
    where: Annotated[
        Names,
        Option(
            READING, "Keep only rows that pass, such as treatment=A,B or 'round>5'.", "TEST", repeated=True
        ),
    ]
    skip_actions: Annotated[
        Labels,
        Option(READING, "Actions that mean no move, such as timeouts. They count for nothing.", "A,.."),
    ]
    payoffs: Annotated[
        SideTable | None,
        Option(
            READING,
            "A payoff table that gives the rewards, for a log of actions alone.",
            "FILE",
            file="always",
        ),
    ]
    decimal: Annotated[
        Literal[".", ","] | None, Option(READING, "The decimal mark, if the file leaves it unclear.")
    ]
    sheet: Annotated[str | None, Option(READING, "The sheet of a workbook.", "NAME")]
    stream: Annotated[
        bool | None, Option(READING, "Keep the plays on disk. Default: only for very large logs.")
    ]


class Modelling(Settings, total=False):
    """How a log becomes a model. For a payoff table the radii default to 0, and the range to unbounded."""

    reward_range: Annotated[
        Array | None,
        Option(
            FIRST,
            "The rewards' natural range; -inf inf is allowed. Required for logs. Repeat it for each player.",
            "LO HI",
            repeated=True,
            pair=True,
        ),
    ]
    ends: Annotated[
        Literal["terminal", "truncated"] | None,
        Option(
            STEPS, "Why an episode stops early, where no column says: the game was over, or the recording."
        ),
    ]
    window: Annotated[int | None, Option(STEPS, "Cut episodes into pieces of N steps.", "N", above=0)]
    transitions: Annotated[
        SideTable | None, Option(LEARNER, "A table of the exact transitions.", "FILE", file="always")
    ]


class Loading(Reading, Modelling, Program, Effort, total=False):
    """The keywords of `load`, and the keys of a problem file."""

    target: Annotated[
        SideTable | int | float | Array | None,
        Option(
            FIRST,
            "One action for each player (* leaves one free), or a table of step, state and actions.",
            "A,B|FILE",
            file="maybe",
        ),
    ]
    budget: Annotated[
        float | None,
        Option(ATTACKER, "In place of a margin: find the largest that this cost buys.", "X", least=0),
    ]
    lock_players: Annotated[Labels, Option(ATTACKER, "Players whose rewards must not change.", "P,..")]
    lock_cells: Annotated[
        SideTable | None,
        Option(ATTACKER, "A table of the cells whose rewards must not change.", "FILE", file="always"),
    ]
    data: Annotated[
        SideTable | None,
        Option(READING, "Another log for a problem file, such as its poisoned copy.", "FILE", file="always"),
    ]
