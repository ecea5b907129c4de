"""Logs from other packages' objects. Importing this imports none of those packages."""

from poisonlp.adapters.environments import collect_gymnasium, collect_pettingzoo
from poisonlp.adapters.episodes import from_episodes
from poisonlp.adapters.minari import from_minari, to_minari
from poisonlp.adapters.openspiel import collect_openspiel
from poisonlp.adapters.payoffs import from_nashpy, from_openspiel, from_payoffs, to_payoffs

__all__ = [
    "collect_gymnasium",
    "collect_openspiel",
    "collect_pettingzoo",
    "from_episodes",
    "from_minari",
    "from_nashpy",
    "from_openspiel",
    "from_payoffs",
    "to_minari",
    "to_payoffs",
]
