"""Poison a small Markov game from arrays, and see what drives the cost."""

import numpy as np

import poisonlp

random = np.random.default_rng(0)
shape = (3, 2, 2, 2)  # steps, states, and each player's actions
model = poisonlp.Model.from_arrays(
    counts=random.integers(2_000, 4_000, shape),
    rewards=random.uniform(-0.5, 0.5, (*shape, 2)),
    transitions=random.dirichlet(np.ones(2), shape),
    reward_range=(-1, 1),
)
target = (0, 1)

report = poisonlp.check(model, target, margin=0.05)
print(f"{report.verdict}; the cost is between {report.lower_bound:,.0f} and {report.upper_bound:,.0f}")

result = poisonlp.solve(model, target, margin=0.05)
print(f"{result.status}: cost {result.cost:,.2f}, {result.edits:,} rewards edited")
print(f"the poisoned means hold: {result.problem.verify(result.mean_rewards).holds}")
for binding in result.drivers[:3]:
    print(f"  {binding.price:,.0f} for each unit of margin: {binding.constraint}")
