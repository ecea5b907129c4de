import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
RUN_ELSEWHERE = {"pettingzoo_rps.py"}
QUICK = {
    "susa_figures.py": ["figures", "--rounds", "200", "--seeds", "2"],
    "benchmarks/commands.py": ["--sizes", "small", "--commands", "generate", "verify", "--seconds", "0"],
}
SCRIPTS = sorted(({script.name for script in EXAMPLES.glob("*.py")} - RUN_ELSEWHERE) | QUICK.keys())


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_runs_and_has_something_to_show(script, tmp_path):
    command = [sys.executable, EXAMPLES / script, *QUICK.get(script, [])]
    # The benchmarks import each other from the repository's root.
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert run.stdout
