import subprocess
import sys

from numba import njit

import poisonlp.jit  # noqa: F401

CALLER = """from poisonlp.jit import kernel
from callee import factor

@kernel
def f(x):
    return factor() * x
"""
CALLEE = """from poisonlp.jit import kernel

@kernel
def factor():
    return {}
"""


def test_a_cached_kernel_follows_a_change_to_its_callee(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import caller; print(caller.f(2))"
    for factor in (3, 40):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        assert int(run.stdout) == 2 * factor
    assert list(tmp_path.glob("__pycache__/*.nbi"))


def test_a_users_own_function_without_a_module_still_compiles():
    made = {}
    exec("def double(x): return 2 * x", made)
    assert njit(made["double"])(4) == 8
