"""Every speed target of the Markov solver in one run: python examples/benchmarks/speed.py"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    # Each in a process of its own, since they measure memory.
    for script in ("solver.py", "logs.py", "trust.py"):
        subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
        print(flush=True)
