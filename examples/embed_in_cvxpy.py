"""Build on the poisoning program in cvxpy: a stealthy attack that keeps each step's total reward."""

import cvxpy as cp
from scipy.linalg import block_diag

import poisonlp
from poisonlp.markov.synthetic import random_model

model, target = random_model(steps=3, states=4, actions=(2, 2), successors=3, count=1_000)
options = {"margin": 0.05, "intervals": "unclipped"}

attack = poisonlp.embed(model, target, **options)
counts_by_step = block_diag(*model.counts.reshape(model.horizon, -1))
totals_kept = counts_by_step @ attack.mean_rewards == counts_by_step @ model.rewards.reshape(-1, 2)
cp.Problem(cp.Minimize(attack.cost), [*attack.constraints, totals_kept]).solve(solver="HIGHS")

stealthy, plain = attack.attack(), poisonlp.solve(model, target, **options)
print(f"cheapest attack: {plain.cost:,.1f}")
print(f"with totals kept: {stealthy.cost:,.1f}, verified margin {stealthy.margin:.3f}")
