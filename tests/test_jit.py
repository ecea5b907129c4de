import subprocess
import sys

CALLER = "from poisonlp.jit import kernel\nfrom callee import factor\n\n@kernel\ndef f(x):\n    return factor() * x\n"
CALLEE = "from poisonlp.jit import kernel\n\n@kernel\ndef factor():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_to_its_callee(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    script = f"import sys; sys.path.append({str(tmp_path)!r}); import caller; print(caller.f(2))"
    for factor in (3, 40):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        assert int(run.stdout) == 2 * factor
    assert list(tmp_path.glob("__pycache__/*.nbi"))
