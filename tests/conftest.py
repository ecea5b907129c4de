import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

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
