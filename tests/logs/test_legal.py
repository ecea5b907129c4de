import json

import numpy as np
import pytest

from poisonlp import load

WORDS = ["go up", "go down", "don't"]


def menus(hall, vault):
    """Each state's actions, where the first of each list is played."""
    (played, listed), (other, other_listed) = hall, vault
    log = {
        "state": ["hall", "vault"],
        "action": [played, other],
        "reward": [0, 1],
        "legal_actions": [listed, other_listed],
    }
    model = load(log, reward_range=(0, 1)).model
    cells = map(model.describe, range(len(model.cells)))
    return sorted((cell.state, *cell.actions) for cell in cells)


@pytest.mark.parametrize(
    "spell", [list, str, json.dumps, ", ".join, ";".join, lambda own: str(np.array(own))]
)
def test_legal_actions_may_hold_spaces(spell):
    found = menus(("go up", spell(WORDS)), ("go down", spell(["go down"])))
    assert found == [("hall", "don't"), ("hall", "go down"), ("hall", "go up"), ("vault", "go down")]


@pytest.mark.parametrize(
    "spell",
    [list, str, lambda own: str(tuple(own)), lambda own: str(set(own)), lambda own: str([*np.array(own)])],
)
def test_legal_numbers_as_python_prints_them(spell):
    assert menus((0, spell([0, 2])), (1, spell([1]))) == [("hall", "0"), ("hall", "2"), ("vault", "1")]
