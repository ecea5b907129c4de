"""Continuous games under utility-shifting attacks: equilibria, steering, welfare and learning."""

from poisonlp.continuous.attack.embedding import Embedding, embed
from poisonlp.continuous.attack.results import Status
from poisonlp.continuous.attack.steering import Steering, steer
from poisonlp.continuous.attack.welfare import WelfareCurve, WelfareResult, welfare, welfare_curve
from poisonlp.continuous.equilibria.analysis import Analysis, Constant, WelfareEffect, analyze, hessian
from poisonlp.continuous.equilibria.monotonicity import Monotone
from poisonlp.continuous.equilibria.programs import EquilibriumProgram, to_cvxpy
from poisonlp.continuous.equilibria.solving import Convergence, Equilibrium, equilibrium
from poisonlp.continuous.games.files import read_game, read_welfare
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.logit import logit_bertrand
from poisonlp.continuous.games.networks import network
from poisonlp.continuous.games.objectives import AgentUtility, QuadraticWelfare
from poisonlp.continuous.games.quadratic import cournot, quadratic
from poisonlp.continuous.games.shares import isoelastic_cournot, kelly, tullock
from poisonlp.continuous.learning.learners import Learner
from poisonlp.continuous.learning.results import Simulation
from poisonlp.continuous.learning.simulation import simulate
from poisonlp.continuous.learning.susa import corrupted_utilities, corruption
from poisonlp.continuous.learning.theory import Defense, TradeOff, defend, trade_off

__all__ = [
    "AgentUtility",
    "Analysis",
    "Constant",
    "Convergence",
    "Defense",
    "Embedding",
    "Equilibrium",
    "EquilibriumProgram",
    "Game",
    "Learner",
    "Monotone",
    "QuadraticWelfare",
    "Simulation",
    "Status",
    "Steering",
    "TradeOff",
    "WelfareCurve",
    "WelfareEffect",
    "WelfareResult",
    "analyze",
    "corrupted_utilities",
    "corruption",
    "cournot",
    "defend",
    "embed",
    "equilibrium",
    "hessian",
    "isoelastic_cournot",
    "kelly",
    "logit_bertrand",
    "network",
    "quadratic",
    "read_game",
    "read_welfare",
    "simulate",
    "steer",
    "to_cvxpy",
    "trade_off",
    "tullock",
    "welfare",
    "welfare_curve",
]
