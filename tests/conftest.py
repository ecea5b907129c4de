import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import poisonlp
from poisonlp.cli.app import main


@pytest.fixture(scope="session")
def public_data():
    if "POISONLP_DATA" not in os.environ:
        pytest.skip("POISONLP_DATA is not set")
    return Path(os.environ["POISONLP_DATA"])


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["poisonlp", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def two_steps():
    means = np.array([[[0.5, 0.4], [0.2, 0.6]], [[0.9, 0.3], [0.1, 0.5]]])
    return poisonlp.Model.from_arrays(
        counts=[[[30, 20], [25, 25]], [[4, 30], [20, 10]]],
        rewards=means[..., None],
        transitions=np.broadcast_to([[0.8, 0.2], [0.3, 0.7]], (2, 2, 2, 2)),
        reward_range=(0, 1),
        starts=[1, 0],
    )
