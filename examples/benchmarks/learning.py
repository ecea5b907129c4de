"""Rounds per second of the learners under SUSA at n = 10, beside a plain NumPy loop.

The loop is vectorised over players, and uses the same step sizes. It gets the victim's best response in
closed form where one exists, and otherwise by Newton steps from the last one.
"""

import time

import networkx as nx
import numpy as np

from poisonlp import continuous
from poisonlp.continuous.learning import learners

N, SEEDS, ROUNDS, PLAIN_ROUNDS = 10, 8, 1_000_000, 10_000
LINKS = nx.to_numpy_array(nx.wheel_graph(N))
VALUES = np.linspace(5, 6, N)


def share_response(gain, a, exponent, cost, curvature):
    def respond(x, y):
        rest = a + x[1:].sum()
        for _ in range(3):
            total = rest + y
            price, share = gain * total**-exponent, y / total
            slope = price * (1 - exponent * share) - cost - curvature * y
            y = max(y + slope / (exponent * price / total * (2 - (exponent + 1) * share) + curvature), 0)
        return y

    return respond


# name: the game, the shift, utility(own action, joint action), and player 1's best response
GAMES = {
    "Cournot": (
        continuous.cournot(10, 0.05, 1, (0, 50), players=N),
        -10,
        lambda y, x, i: y * (9 - 0.05 * (x.sum() - x[i] + y)),
        lambda x, y: (180 - x[1:].sum()) / 2,
    ),
    "Isoelastic Cournot": (
        continuous.isoelastic_cournot(5000, 1.1, 4, (1, 60), curvature=0.2, players=N),
        2,
        lambda y, x, i: y * ((5000 / (x.sum() - x[i] + y)) ** (1 / 1.1) - 4 - 0.1 * y),
        share_response(5000 ** (1 / 1.1), 0, 1 / 1.1, 4, 0.2),
    ),
    "Tullock": (
        continuous.tullock(players=N),
        0.05,
        lambda y, x, i: y / (1 + x.sum() - x[i] + y) - y * y / 2,
        share_response(1, 1, 1, 0, 1),
    ),
    "Kelly": (
        continuous.kelly(VALUES, (0, 2), a=1),
        -0.1,
        lambda y, x, i: VALUES[i] * y / (1 + x.sum() - x[i] + y) - y,
        lambda x, y: (5 * (1 + x[1:].sum())) ** 0.5 - 1 - x[1:].sum(),
    ),
    "Network": (
        continuous.network(nx.wheel_graph(N), 0.1, (0, 5)),
        0.5,
        lambda y, x, i: y * (1 - y / 2 + 0.1 * (LINKS[i] @ x)),
        lambda x, y: 1 + 0.1 * (LINKS[0] @ x),
    ),
}


def plain_loop(learner, game, shift, utility, respond):
    random, everyone = np.random.default_rng(0), slice(None)
    scales = learners.scales_of(game, continuous.equilibrium(game).actions, 0.0, raw=False)
    steps = (
        learners.md_scb(game, scales, 1 / 2, 1)
        if learner == "md-scb"
        else learners.mamd(game, scales, 1 / 3, 1)
    )
    low, high, x, peak, spent = game.lower, game.upper, game.centre, game.centre[0], 0.0
    for t, z in enumerate(random.choice([-1.0, 1.0], (PLAIN_ROUNDS, N)), 1):
        if learner == "md-scb":
            eta = np.minimum(steps.cap, steps.rate * t**-0.5)
            kappa = eta * steps.beta * (t + 1)
            radius = (1 / (x - low) ** 2 + 1 / (high - x) ** 2 + kappa) ** -0.5
            played = x + radius * z
        else:
            share = min(0.99, steps.radius * t ** (-1 / 3))
            played = x + share * (steps.reach * z + steps.centre - x)
        feedback = utility(played, played, everyone)
        peak = min(max(respond(played, peak), low[0] + shift), high[0] + shift)
        shown = (
            utility(played[0] + shift, played, 0)
            + utility(peak - shift, played, 0)
            - utility(peak, played, 0)
        )
        spent += abs(shown - feedback[0])
        feedback[0] = shown
        feedback -= scales.baseline
        if learner == "mamd":
            x = np.clip(x + steps.rate / (t * share) * feedback * z / steps.reach, low, high)
            continue
        goal = 1 / (high - x) - 1 / (x - low) + kappa * x + eta * feedback * z / radius
        while True:
            down, up = x - low, high - x
            step = (1 / up - 1 / down + kappa * x - goal) / (1 / up**2 + 1 / down**2 + kappa)
            x = x - np.clip(step, -0.9 * up, 0.9 * down)
            if np.abs(step / radius).max() < 1e-5:
                break
    return x, spent


def rate(rounds, run, /, *arguments, **options):
    start = time.perf_counter()
    run(*arguments, **options)
    return rounds / (time.perf_counter() - start)


def main():
    print(
        "| Game | Learner | NumPy loop | poisonlp, one core | Ratio | All cores | Ratio | As a Python game |"
    )
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    for name, (game, shift, utility, respond) in GAMES.items():
        python_game = continuous.Game.from_gradient(
            game.gradient, game.lower, game.upper, utilities=lambda x, u=utility: u(x, x, slice(None))
        )
        for learner in ("md-scb", "mamd"):
            options = {"learner": learner, "shift": shift * (np.arange(N) == 0)}
            continuous.simulate(game, rounds=10_000, **options)  # compiles
            plain = rate(PLAIN_ROUNDS, plain_loop, learner, game, shift, utility, respond)
            one = rate(2 * ROUNDS, continuous.simulate, game, rounds=ROUNDS, seeds=2, jobs=1, **options)
            every = rate(SEEDS * ROUNDS, continuous.simulate, game, rounds=ROUNDS, seeds=SEEDS, **options)
            python = rate(3000, continuous.simulate, python_game, rounds=3000, seeds=1, **options)
            speeds = f"{one:,.0f} | {one / plain:.0f} | {every:,.0f} | {every / plain:.0f} | {python:,.0f}"
            print(f"| {name} | {learner} | {plain:,.0f} | {speeds} |", flush=True)


if __name__ == "__main__":
    main()
