"""The options that the Markov commands share, each declared once.

None means "not given", so that a problem file's key, or else the library's default, applies.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])
Group = dict[str, Any]

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A log (CSV, TSV, Parquet, JSON Lines or xlsx), a Gambit .nfg table, or a TOML problem file.",
    ),
]


def option(kind: Any, metavar: str, text: str, *names: str, panel: str | None = None) -> Any:
    settings = typer.Option(
        *names, metavar=metavar or " ", help=text, rich_help_panel=panel, show_default=False
    )
    return Annotated[kind | None, settings]


def group(panel: str, **options: tuple[Any, ...]) -> Group:
    """One panel of the help. Each option is (type, metavar, help), and then its flags if it is a switch."""
    return {name: option(*parts, panel=panel) for name, parts in options.items()}


def taking(*groups: Group) -> Callable[[Command], Command]:
    """Show typer the groups' options in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        shared = {name: hint for each in groups for name, hint in each.items()}
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in shared.items()
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return decorate


GOAL_PANEL = "Target and rewards"
TARGET = group(
    GOAL_PANEL,
    target=(str, "A,B|FILE", "One action for each player, or a table of step, state and actions. Required."),
)
GOAL = group(
    GOAL_PANEL,
    reward_range=(
        list[tuple[float, float]],
        "LO HI",
        "The natural range; -inf inf is allowed. Required for logs. Repeat it for each player.",
    ),
    margin=(float, "X", "The gap by which the target must win. Default: 1% of the range."),
)
LEARNER = group(
    "The learner's uncertainty",
    reward_radius=(str, "RULE|X", "hoeffding (default) or a number. For .nfg, 0."),
    transition_radius=(str, "RULE|X", "weissman (default) or an L1 radius."),
    delta=(float, "X", "The radii's failure probability. Default: 0.05."),
    radius_scale=(float, "X", "A factor on both radii; 0 is the maximum-likelihood learner. Default: 1."),
    intervals=(str, "KIND", "clipped (default) to the reward range, or unclipped."),
    states=(str, "WHICH", "The states that can occur at a step: all (default), or those seen there."),
)
PROGRAM = group(
    "The program",
    concept=(str, "NAME", "What the target becomes: dominant (default), nash or zero-sum."),
    future=(str, "KIND", "separate (default), or shared: a tighter certificate for long games."),
    discount=(float, "G", "Pool the steps, and discount the future by G."),
)
ATTACKER = group(
    "The attacker",
    cost=(str, "NORM", "l1 (default), l2 or linf, over all logged rewards."),
    edits=(str, "HOW", "Spread a cell's change over its fewest (default) rows, or make it even."),
    weights=(
        str,
        "W,..|FILE",
        "Cost weights: one for each player, or a table by step, state, action or player.",
    ),
    max_change=(float, "X", "A cap on the change to any one reward."),
    lock_players=(str, "P,..", "Players whose rewards must not change."),
    lock_cells=(str, "FILE", "A table of the cells whose rewards must not change."),
    lock_rows=(
        str,
        "COL,..",
        "A column of flags, or one for each player, marking rewards that must not change.",
    ),
)
SEARCH = group(
    "The search",
    solver=(str, "NAME", "auto (default), highs, structured, or an installed cvxpy solver."),
    gap=(float, "X", "Search until the relative gap to the lower bound is this small."),
    time_limit=(float, "S", "Search for up to this many seconds, and report the best found."),
    threads=(int, "N", "How many players are solved at once. Default: one a core."),
)
COLUMNS = group(
    "The log's columns, where their names differ",
    episode=(str, "COL,..", "What identifies an episode."),
    step=(str, "COL", "The step within the episode. Without one, every play is a one-shot game."),
    state=(str, "COL,..", "The state. Without one, there is a single state."),
    actions=(str, "COL,..", "Each player's action; one column if there is a row for each player."),
    rewards=(str, "COL,..", "Each player's reward; one column if there is a row for each player."),
    player=(str, "COL", "The player, if there is a row for each."),
    next_state=(str, "COL,..", "The next state. Default: that of the episode's next row."),
    terminated=(str, "COL", "Flags the play after which the game was over."),
    truncated=(str, "COL", "Flags the play after which only the recording stopped."),
    done=(str, "COL", "Flags an episode's last play, without saying which of those it was."),
)
READING = group(
    "Reading the log",
    data=(str, "FILE", "Another log for a problem file, such as its poisoned copy."),
    where=(
        list[str],
        "TEST",
        "Keep only rows that pass, such as treatment=A,B or 'round>5'. May be repeated.",
    ),
    skip_actions=(str, "A,..", "Actions that mean no move, such as timeouts. Their plays count for nothing."),
    payoffs=(str, "FILE", "A payoff table that gives the rewards, for a log of actions alone."),
    decimal=(str, "MARK", "The decimal mark, '.' or ',', where the file leaves it unclear."),
    sheet=(str, "NAME", "The sheet of a workbook."),
    stream=(bool, "", "Keep the plays on disk. Default: only for very large logs.", "--stream/--no-stream"),
)
STEPS = group(
    "Steps and transitions",
    ends=(str, "HOW", "An episode that stops early was terminal (game over) or truncated."),
    turn_based=(bool, "", "A row is one move, and the player column names the mover.", "--turn-based"),
    pool=(bool, "", "Take every play as a one-shot game.", "--pool/--no-pool"),
    window=(int, "N", "Cut episodes into pieces of N steps."),
    state_from=(str, "RULE", "previous-action: the state is the last joint action."),
    known_transitions=(bool, "", "Take the logged transition frequencies as exact.", "--known-transitions"),
    transitions=(str, "FILE", "A table of the exact transitions."),
)
LOG = COLUMNS | READING | STEPS
