"""`poisonlp game`: continuous games under utility-shifting attacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from poisonlp.cli import game_options as options
from poisonlp.cli.game_options import Budget, GameFile, Norm, Plot, Shift, Victims, WelfareName
from poisonlp.cli.output import Exit, JsonFlag, note, print_json, progress_bar
from poisonlp.errors import NoSolutionError

app = typer.Typer(
    help="Continuous games: equilibria, steering, welfare and learning under attack.", no_args_is_help=True
)

Learner = Annotated[str, typer.Option(metavar="md-scb|mamd", help="The bandit learner.")]
_OFFSET_HELP = "SUSA's offset; the paper's eq. 9 never stops paying for a victim on a bound."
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


@app.command()
def equilibrium(
    file: GameFile,
    shift: Shift = None,
    welfare: WelfareName = "profit",
    hessian: Annotated[
        bool, typer.Option("--hessian", help="Also give the game Hessian at the clean equilibrium.")
    ] = False,
    at: Annotated[
        str | None, typer.Option(metavar="X,..", help="Also give the corruption in a round with this play.")
    ] = None,
    offset: Annotated[str | None, typer.Option(metavar="corrected|paper", help=_OFFSET_HELP)] = None,
    json: JsonFlag = False,
) -> None:
    """The clean and the corrupted equilibrium, with the theory's constants and predictions."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    game = continuous.read_game(file)
    summaries.check_hessian_size(game, hessian)
    delta = options.shift_vector(game, shift)
    result = continuous.analyze(game, delta, welfare=options.welfare_function(game, welfare)[0])
    fields = summaries.analysis_fields(result)
    if result.solved and hessian:
        matrix = continuous.hessian(game, result.clean.actions)
        fields["hessian"] = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    if result.solved and (at or offset):
        play = options.numbers("--at", at) if at else result.corrupted.actions
        fields["corruption"] = continuous.corruption(game, play, delta, offset=offset or "corrected")
        fields["corrupted_utilities"] = continuous.corrupted_utilities(
            game, play, delta, offset=offset or "corrected"
        )
    print_json(fields) if json else summaries.show_analysis(game, result, welfare, fields)
    raise typer.Exit(Exit.ANSWER if result.solved else Exit.UNDECIDED)


@app.command()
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
        bool, typer.Option("--largest", help="Move the equilibrium as far as the budget allows.")
    ] = False,
    victims: Victims = None,
    budget: Budget = None,
    norm: Norm = "2",
    json: JsonFlag = False,
) -> None:
    """The least shift that moves the equilibrium to a goal, or the largest move within a budget."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    game = continuous.read_game(file)
    with _undecided_without_equilibrium(json):
        result = continuous.steer(
            game,
            to=options.numbers("--to", to),
            direction=options.numbers("--direction", direction),
            largest=largest,
            victims=options.victim_list(game, victims),
            budget=budget,
            norm=norm,
        )
    if json:
        print_json(vars(result) | {"reached": result.reached, "moved": result.moved, "miss": result.miss})
    else:
        summaries.show_steering(game, result, norm)
    raise typer.Exit(_EXITS[result.status])


@app.command()
def welfare(
    file: GameFile,
    welfare: WelfareName = "profit",
    maximize: Annotated[
        bool, typer.Option("--maximize", help="Raise welfare; the default lowers it.")
    ] = False,
    victims: Victims = None,
    budget: Budget = None,
    norm: Norm = "2",
    reach: Annotated[
        float | None, typer.Option(metavar="W", help="Find the least shift that takes welfare to this level.")
    ] = None,
    best: Annotated[int | None, typer.Option(metavar="K", help="Use only the best K of the victims.")] = None,
    plot: Plot = None,
    json: JsonFlag = False,
) -> None:
    """The shift that lowers or raises welfare most within a budget."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries
    from poisonlp.report import figures, game_plots

    game = continuous.read_game(file)
    measure, inputs = options.welfare_function(game, welfare)
    chosen = options.victim_list(game, victims)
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
        print_json(vars(result) | {"victims": result.victims + 1})
    else:
        summaries.show_welfare(game, result, welfare, norm)
    raise typer.Exit(_EXITS[result.status])


@app.command()
def simulate(
    file: GameFile,
    learner: Learner = "md-scb",
    rounds: Annotated[float, typer.Option(metavar="T", help="Rounds per seed.", show_default="1e6")] = 1e6,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many independent runs.")] = 8,
    phi: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="The step-size exponent.", show_default="1/2 for md-scb, 1/3 for mamd"
        ),
    ] = None,
    shift: Shift = None,
    rho: Annotated[
        float | None, typer.Option(metavar="X", help="Limit the attack's total to allowance·t^rho.")
    ] = None,
    allowance: Annotated[
        float | None,
        typer.Option(metavar="C", help="The constant in that limit.", show_default="one round's corruption"),
    ] = None,
    gamma: Annotated[
        float | None, typer.Option(metavar="X", help="Attack only in an early phase (Corollary 3).")
    ] = None,
    offset: Annotated[str, typer.Option(metavar="corrected|paper", help=_OFFSET_HELP)] = "corrected",
    noise: Annotated[
        float, typer.Option(metavar="SD", help="Gaussian noise on every observed utility.")
    ] = 0.0,
    step_scale: Annotated[float, typer.Option(metavar="X", help="A factor on the default step sizes.")] = 1.0,
    raw_utilities: Annotated[
        bool, typer.Option("--raw-utilities", help="Subtract no constant from the utilities.")
    ] = False,
    welfare: WelfareName = "profit",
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
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    if out:
        result.write_table(out)
    if plot:
        figures.save_figure(game_plots.simulation_figure(result, welfare), plot)
    print_json(summaries.simulation_fields(result)) if json else summaries.show_simulation(game, result)


@app.command()
def defend(
    rho: Annotated[
        float, typer.Option(metavar="X", help="The adversary spends O(t^rho), with rho from 0 to 1.")
    ],
    learner: Learner = "md-scb",
    phi: Annotated[
        float | None,
        typer.Option(metavar="X", help="Judge this step-size exponent.", show_default="the best"),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """The learning rate that withstands a corruption budget, and the convergence rate that remains."""
    from poisonlp import continuous
    from poisonlp.cli import game_summaries as summaries

    result = continuous.defend(rho, learner=learner, phi=phi)
    if json:
        print_json(vars(result) | {"alpha": result.alpha, "trade_off": vars(result.trade_off)})
    else:
        summaries.show_defense(result)
