import shutil
from pathlib import Path

import pytest


@pytest.fixture
def instances(tmp_path, monkeypatch):
    """Work in a copy of the example problems."""
    shutil.copytree(Path(__file__).parents[2] / "instances", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
