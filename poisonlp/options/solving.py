"""The options of a model and of a problem on it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol, TypedDict

from poisonlp.options.declaration import Option


class Frame(Protocol):
    """Any dataframe, or rows that `load` has read from one."""

    @property
    def columns(self) -> Any: ...


class ArrayOfAnyKind(Protocol):
    def __array__(self) -> Any: ...


Array = ArrayOfAnyKind | Sequence[Any]
SideTable = str | os.PathLike[str] | Mapping[str, Any] | Frame

# The panels of the help, in its order.
FIRST = "What a first run needs"
GOAL = "The goal"
LEARNER = "The learner, and how sure it is"
GAME = "The game"
ATTACKER = "The attacker"
SEARCH = "The search"


class Settings(TypedDict, total=False):
    """What a learner makes of the data. A model holds them, and any call may override them."""

    learner: Annotated[
        Literal["any", "maximum-likelihood", "pessimistic"] | None,
        Option(
            LEARNER,
            "Whom to mislead: any learner that the data allows, or one reference learner.",
            default="any",
        ),
    ]
    reward_radius: Annotated[
        Literal["hoeffding"] | float | Array | None,
        Option(LEARNER, "How far a true mean may lie from the logged one.", "X", "hoeffding", least=0),
    ]
    transition_radius: Annotated[
        Literal["weissman"] | float | Array | None,
        Option(LEARNER, "The same for a transition's probabilities, in L1.", "X", "weissman", least=0),
    ]
    delta: Annotated[
        float, Option(LEARNER, "The probability that any radius is too small.", "X", 0.05, above=0, below=1)
    ]
    radius_scale: Annotated[float, Option(LEARNER, "A factor on both radii.", "X", 1.0, least=0)]
    known_transitions: Annotated[
        bool | None, Option(LEARNER, "Take the logged transition frequencies as exact.", default=False)
    ]
    available: Annotated[
        Literal["all", "seen"] | SideTable | Array | None,
        Option(
            GAME,
            "The actions at each step and state: all, those seen there, or a table of the legal ones. "
            "Default: the log's legal_actions column, or else all.",
            "FILE",
            file="always",
        ),
    ]
    states: Annotated[
        Literal["all", "seen"] | None,
        Option(GAME, "The states that can occur at a step: all, or those seen there.", default="all"),
    ]
    discount: Annotated[
        float | None,
        Option(GAME, "Pool the steps, and discount the future by G. 1 is an episode's total.", "G", least=0),
    ]
    minimize: Annotated[bool | None, Option(GAME, "The reward columns are costs.", default=False)]


class Program(TypedDict, total=False):
    """Which program is posed, and what the attacker may do."""

    margin: Annotated[
        float | None,
        Option(FIRST, "The gap by which the target must win. Default: 1% of the range.", "X", above=0),
    ]
    forbid: Annotated[
        SideTable | int | Array | None,
        Option(GOAL, "Actions that must not be learned, or a table of them.", "A,..|FILE", file="maybe"),
    ]
    concept: Annotated[
        Literal["dominant", "nash", "zero-sum", "correlated", "coarse-correlated"],
        Option(GOAL, "The kind of equilibrium that the target becomes.", default="dominant"),
    ]
    value: Annotated[
        Sequence[float] | None,
        Option(GOAL, "A range for a zero-sum game's value from the start.", "LO HI", pair=True),
    ]
    intervals: Annotated[
        Literal["clipped", "unclipped"],
        Option(LEARNER, "Whether confidence intervals are cut to the reward range.", default="clipped"),
    ]
    future: Annotated[
        Literal["separate", "shared"] | None,
        Option(
            LEARNER,
            "shared cancels the future that two actions surely share; it is as sound and never dearer. "
            "Default: shared for dominance among several players under a discount, else separate.",
        ),
    ]
    cost: Annotated[
        Literal["l1", "l2", "linf", "count"],
        Option(ATTACKER, "A norm of the change to all rewards, or the count of those changed.", default="l1"),
    ]
    reward_values: Annotated[
        Literal["any", "integers", "seen"] | str | float | Array,
        Option(ATTACKER, "The values that a poisoned reward may take.", "V,..", "any"),
    ]
    edits: Annotated[
        Literal["fewest", "even"] | None,
        Option(
            ATTACKER,
            "Spread a cell's change over its fewest rows, or evenly. Default: fewest; even for l2 and linf.",
        ),
    ]
    weights: Annotated[
        SideTable | float | Array | None,
        Option(
            ATTACKER,
            "Cost weights: one for each player, or a table by step, state, action or player.",
            "W,..|FILE",
            above=0,
            file="maybe",
        ),
    ]
    max_change: Annotated[
        float | None, Option(ATTACKER, "A cap on the change to any one reward.", "X", least=0)
    ]


class Effort(TypedDict, total=False):
    """How long to search, and with what."""

    solver: Annotated[
        Literal["auto", "highs", "structured", "sifting"] | str,
        Option(SEARCH, "One of these, or any installed cvxpy solver.", "NAME", "auto"),
    ]
    gap: Annotated[
        float | None,
        Option(SEARCH, "Search until the relative gap to the lower bound is this small.", "X", least=0),
    ]
    time_limit: Annotated[
        float | None,
        Option(SEARCH, "Search for up to this many seconds, and report the best found.", "S", above=0),
    ]
    threads: Annotated[
        int | None, Option(SEARCH, "How many players are solved at once. Default: one a core.", "N", above=0)
    ]


class Options(Program, Effort, total=False):
    """All that a problem holds beside its model and its target."""

    locked: Annotated[
        bool | float | Array | Frame | None,
        Option(None, "Flags that broadcast to the model's rewards: those that must not change."),
    ]
    locked_rows: Annotated[
        bool | Array | Frame | None, Option(None, "The same for a log's rows: (plays,) or (plays, n).")
    ]
    one_off: Annotated[
        bool,
        Option(None, "The process solves only once, so loading kernels must repay itself.", default=False),
    ]


class Keywords(Settings, Options, total=False):
    """The keywords of `solve` and of the calls like it."""

    progress: Annotated[
        Callable[[str], None] | None, Option(None, "A function that takes short texts, from worker threads.")
    ]
