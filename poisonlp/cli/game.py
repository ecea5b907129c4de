"""`poisonlp game`: continuous games under utility-shifting attacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from poisonlp.cli import game_options as options
from poisonlp.cli.game_options import (
    Budget,
    GameFile,
    Gap,
    Norm,
    Plot,
    Shift,
    TimeLimit,
    Victims,
    WelfareName,
)
from poisonlp.cli.options import HelpLast
from poisonlp.cli.output import Exit, JsonFlag, note, print_json, progress_bar, status_line
from poisonlp.errors import InputError, NoSolutionError

app = typer.Typer(
    help="Continuous games: equilibria, steering, welfare and learning, when an attacker pays each victim "
    "as if its action were shifted. SUSA is that single-agent utility-shifting attack.",
    epilog="Exit codes: 0 answer, 2 bad input, 3 the goal is proven out of reach, 4 undecided.",
    no_args_is_help=True,
)

Learner = Annotated[
    Literal["md-scb", "mamd"],
    typer.Option(
        metavar="md-scb|mamd",
        help="md-scb is mirror descent with a barrier; mamd is projected gradient ascent.",
    ),
]
Offset = Literal["corrected", "paper"]
_OFFSET_HELP = (
    "The constant that the attack adds to a victim's utility. The corrected one costs nothing once play "
    "settles; the SUSA paper's never stops paying for a victim on a bound."
)
_EXITS = {
    "optimal": Exit.ANSWER,
    "local": Exit.ANSWER,
    "infeasible": Exit.INFEASIBLE,
    "unknown": Exit.UNDECIDED,
}


@contextmanager
def _undecided_without_equilibrium(json: bool) -> Iterator[None]:
    try:
        yield
    except NoSolutionError as error:
        note(f"undecided: {error}")
        if json:
            print_json({"status": "unknown", "reason": str(error)})
        raise typer.Exit(Exit.UNDECIDED) from error


@app.command(cls=HelpLast, no_args_is_help=True)
def equilibrium(
    file: GameFile,
    shift: Shift = None,
    welfare: WelfareName = "profit",
    hessian: Annotated[
        bool,
        typer.Option("--hessian", metavar=" ", help="Also give the game Hessian at the clean equilibrium."),
    ] = False,
    at: Annotated[
        str | None, typer.Option(metavar="X,..", help="Also give the corruption in a round with this play.")
    ] = None,
    offset: Annotated[Offset | None, typer.Option(metavar="corrected|paper", help=_OFFSET_HELP)] = None,
    start: Annotated[
        str | None, typer.Option(metavar="X,..", help="Begin the search at these actions.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """The clean and the corrupted equilibrium, with the theory's constants and predictions."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    game = continuous.read_game(file)
    summaries.check_hessian_size(game, hessian)
    delta = options.shift_vector(game, shift)
    measure, _ = options.welfare_function(game, welfare)
    result = continuous.analyze(game, delta, welfare=measure, start=options.numbers("--start", start))
    fields = summaries.analysis_fields(result)
    if result.solved and hessian:
        matrix = continuous.hessian(game, result.clean.actions)
        fields["hessian"] = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    if result.solved and (at or offset):
        typed = options.numbers("--at", at)
        play = result.corrupted.actions if typed is None else typed
        fields["corruption"] = continuous.corruption(game, play, delta, offset=offset or "corrected")
        fields["corrupted_utilities"] = continuous.corrupted_utilities(
            game, play, delta, offset=offset or "corrected"
        )
    if json:
        print_json(fields)
    else:
        summaries.show_analysis(game, result, welfare, fields)
    raise typer.Exit(Exit.ANSWER if result.solved else Exit.UNDECIDED)


@app.command(cls=HelpLast, no_args_is_help=True)
def steer(
    file: GameFile,
    to: Annotated[str | None, typer.Option(metavar="X,..", help="Make this point the equilibrium.")] = None,
    direction: Annotated[
        str | None,
        typer.Option(
            metavar="V,..",
            help="Move the equilibrium by this vector; with --budget, as far along it as possible.",
        ),
    ] = None,
    largest: Annotated[
        bool, typer.Option("--largest", metavar=" ", help="Move the equilibrium as far as the budget allows.")
    ] = False,
    victims: Victims = None,
    budget: Budget = None,
    norm: Norm = "2",
    gap: Gap = None,
    time_limit: TimeLimit = None,
    json: JsonFlag = False,
) -> None:
    """The least shift that moves the equilibrium to a goal, or the largest move within a budget."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    game = continuous.read_game(file)
    if [to is not None, direction is not None, largest].count(True) != 1:
        raise InputError("give exactly one of --to, --direction and --largest")
    if largest and budget is None:
        raise InputError("--largest needs --budget")
    with _undecided_without_equilibrium(json), status_line() as report:
        report("searching")
        result = continuous.steer(
            game,
            to=options.numbers("--to", to),
            direction=options.numbers("--direction", direction),
            largest=largest,
            victims=options.victim_list(game, victims),
            budget=budget,
            norm=norm,
            gap=gap,
            time_limit=time_limit,
        )
    if json:
        print_json(
            summaries.attack_fields(result)
            | {"reached": result.reached, "moved": result.moved, "miss": result.miss}
        )
    else:
        summaries.show_steering(game, result, norm)
    raise typer.Exit(_EXITS[result.status])


@app.command(cls=HelpLast, no_args_is_help=True)
def welfare(
    file: GameFile,
    welfare: WelfareName = "profit",
    maximize: Annotated[
        bool, typer.Option("--maximize", metavar=" ", help="Raise welfare; the default lowers it.")
    ] = False,
    victims: Victims = None,
    budget: Budget = None,
    norm: Norm = "2",
    reach: Annotated[
        float | None, typer.Option(metavar="W", help="Find the least shift that takes welfare to this level.")
    ] = None,
    best: Annotated[int | None, typer.Option(metavar="K", help="Use only the best K of the victims.")] = None,
    plot: Plot = None,
    gap: Gap = None,
    time_limit: TimeLimit = None,
    json: JsonFlag = False,
) -> None:
    """The shift that lowers or raises welfare most within a budget."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries
    from poisonlp.report import figures, game_plots

    game = continuous.read_game(file)
    measure, inputs = options.welfare_function(game, welfare)
    chosen = options.victim_list(game, victims)
    if budget is None and reach is None:
        raise InputError("give --budget for the shift, or --reach for a level of welfare")
    if plot:
        figures.check_figure_path(plot, inputs)
    with _undecided_without_equilibrium(json), progress_bar("searching") as progress:
        result = continuous.welfare(
            game,
            measure,
            budget=budget,
            maximize=maximize,
            victims=chosen,
            norm=norm,
            reach=reach,
            gap=gap,
            time_limit=time_limit,
            best=best,
            progress=progress,
        )
        if plot:
            curve = continuous.welfare_curve(
                game,
                measure,
                budget=1.25 * result.shift_norm if budget is None else budget,
                maximize=maximize if reach is None else reach > result.welfare_before,
                victims=chosen,
                norm=norm,
                best=best,
                progress=progress,
            )
            figures.save_figure(game_plots.welfare_figure(curve, result, welfare), plot)
    if json:
        print_json(summaries.attack_fields(result) | {"victims": result.victims + 1})
    else:
        summaries.show_welfare(game, result, welfare, norm)
    raise typer.Exit(_EXITS[result.status])


@app.command(cls=HelpLast, no_args_is_help=True)
def simulate(
    file: GameFile,
    learner: Learner = "md-scb",
    rounds: Annotated[float, typer.Option(metavar="T", help="Rounds per seed.", show_default="1e6")] = 1e6,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many independent runs.")] = 8,
    phi: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Steps shrink as t^-phi.", show_default="1/2 for md-scb, 1/3 for mamd"
        ),
    ] = None,
    shift: Shift = None,
    rho: Annotated[
        float | None,
        typer.Option(metavar="X", help="Keep the total corruption after t rounds within allowance·t^rho."),
    ] = None,
    allowance: Annotated[
        float | None,
        typer.Option(metavar="C", help="The constant in that limit.", show_default="one round's corruption"),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(metavar="X", help="Attack only in an early phase, which grows with X from 0 to 1."),
    ] = None,
    offset: Annotated[Offset, typer.Option(metavar="corrected|paper", help=_OFFSET_HELP)] = "corrected",
    noise: Annotated[
        float, typer.Option(metavar="SD", help="Gaussian noise on every observed utility.")
    ] = 0.0,
    step_scale: Annotated[float, typer.Option(metavar="X", help="A factor on the default step sizes.")] = 1.0,
    raw_utilities: Annotated[
        bool, typer.Option("--raw-utilities", metavar=" ", help="Subtract no constant from the utilities.")
    ] = False,
    welfare: WelfareName = "profit",
    start: Annotated[
        str | None, typer.Option(metavar="X,..", help="The first actions.", show_default="the box's centre")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same runs.")] = 0,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Threads.", show_default="every core")] = None,
    plot: Plot = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every seed's records as .csv or .tsv.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Run bandit learners under attack: where they settle, and what the attack costs."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries
    from poisonlp.continuous.learning.results import check_table_path
    from poisonlp.report import figures, game_plots

    game = continuous.read_game(file)
    measure, inputs = options.welfare_function(game, welfare)
    if plot:
        figures.check_figure_path(plot, inputs)
    if out:
        check_table_path(out, inputs)
    with _undecided_without_equilibrium(json), progress_bar("learning") as progress:
        result = continuous.simulate(
            game,
            learner=learner,
            rounds=rounds,
            seeds=seeds,
            phi=phi,
            shift=options.shift_vector(game, shift),
            rho=rho,
            allowance=allowance,
            gamma=gamma,
            offset=offset,
            noise=noise,
            step_scale=step_scale,
            raw_utilities=raw_utilities,
            welfare=measure,
            start=options.numbers("--start", start),
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    if out:
        result.write_table(out)
    if plot:
        figures.save_figure(game_plots.simulation_figure(result, welfare), plot)
    if json:
        print_json(summaries.simulation_fields(result))
    else:
        summaries.show_simulation(game, result)


@app.command(cls=HelpLast, no_args_is_help=True)
def defend(
    rho: Annotated[
        float, typer.Option(metavar="X", help="The total corruption after t rounds is O(t^rho), from 0 to 1.")
    ],
    learner: Learner = "md-scb",
    phi: Annotated[
        float | None,
        typer.Option(metavar="X", help="Judge steps that shrink as t^-phi.", show_default="the best"),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """The learning rate that withstands a given corruption, and the convergence rate that remains."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    result = continuous.defend(rho, learner=learner, phi=phi)
    if json:
        print_json(summaries.defense_fields(result))
    else:
        summaries.show_defense(result)
