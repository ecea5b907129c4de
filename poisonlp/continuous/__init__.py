"""Continuous games under utility-shifting attacks: equilibria, steering, welfare and learning."""

from poisonlp.continuous.analysis import Analysis, Constant, WelfareEffect, analyze, hessian
from poisonlp.continuous.equilibria import Convergence, Equilibrium, Monotone, equilibrium
from poisonlp.continuous.game import Game
from poisonlp.continuous.game_files import read_game, read_welfare
from poisonlp.continuous.learning.learners import Learner
from poisonlp.continuous.learning.results import Simulation
from poisonlp.continuous.learning.simulation import simulate
from poisonlp.continuous.learning.theory import Defense, TradeOff, defend, trade_off
from poisonlp.continuous.objectives import AgentUtility, QuadraticWelfare
from poisonlp.continuous.payoffs import corrupted_utilities, corruption
from poisonlp.continuous.programs import EquilibriumProgram, to_cvxpy
from poisonlp.continuous.quadratic_games import cournot, network, quadratic
from poisonlp.continuous.search import Status
from poisonlp.continuous.share_games import isoelastic_cournot, kelly, tullock
from poisonlp.continuous.steering import Steering, steer
from poisonlp.continuous.welfare_programs import WelfareCurve, WelfareResult, welfare, welfare_curve

__all__ = [
    "AgentUtility",
    "Analysis",
    "Constant",
    "Convergence",
    "Defense",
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
    "equilibrium",
    "hessian",
    "isoelastic_cournot",
    "kelly",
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
