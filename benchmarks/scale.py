"""Start-up, and how time and memory grow with the rows: each as a command in its own process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import cases

_MID = """
import sys, lightgbm, xaikit as xk
from xaikit_explainers import MID
model = lightgbm.Booster(model_file=sys.argv[1])
problem = xk.Problem(model, sys.argv[2], target="Frequency", weight="Exposure")
xk.explain(problem, MID("all", 25, 5, 0.01), 1)
"""


# A child's peak memory starts at its parent's, so a small process starts each command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(title, *arguments, **environment):
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, peak = map(
        float, subprocess.check_output(command, env=os.environ | environment).split()
    )
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"  {title:44} {seconds:7.2f} s {megabytes:6.0f} MB", flush=True)


def start_up():
    """Time the commands: the demo first with nothing compiled, and then again."""
    print("\nstart-up")
    _run("import xaikit", "-c", "import xaikit")
    _run("xaikit --help", "-m", "xaikit", "--help")
    with tempfile.TemporaryDirectory() as folder:
        demo = ["-m", "xaikit", "demo", "-q", "-o", f"{folder}/page.html", "--save", f"{folder}/s"]
        for title in ("xaikit demo, first run", "xaikit demo, again"):
            _run(title, *demo, NUMBA_CACHE_DIR=folder)
        _run("xaikit report", "-m", "xaikit", "report", "-q", f"{folder}/s")
        _run("xaikit compare, French motor", *cases.french_comparison(folder))


def streaming():
    """Fit MID to the French policies, and write their attributions, in ever more Parquet files."""
    print("\nstreaming: copies of the French training rows, one file each")
    model = cases.data_file("french-motor/lightgbm.txt")
    policies = pd.read_parquet(cases.data_file("french-motor/train.parquet"))
    with tempfile.TemporaryDirectory() as folder:
        (book := Path(folder) / "book").mkdir()
        policies.to_parquet(book / "0.parquet")
        for copies in (1, 10, 100):
            for number in range(len(list(book.iterdir())), copies):
                (book / f"{number}.parquet").hardlink_to(book / "0.parquet")
            rows = f"{copies * len(policies):,} rows"
            _run(f"MID, 28 terms, {rows}", "-c", _MID, model, book)
            if copies < 100:
                output = ["-q", "-o", f"{folder}/attributions.parquet"]
                _run(f"xaikit explain, {rows}", "-m", "xaikit", "explain", model, book, *output)
