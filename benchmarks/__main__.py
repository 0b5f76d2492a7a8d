"""Time xaikit beside its peers, check that the answers agree, and print the ratios.

Each contender runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import platform
import sys
from importlib import metadata

import numpy as np

from benchmarks import (
    accuracy,
    dependence,
    drift,
    false_alarms,
    faults,
    importance,
    outputs,
    peers,
    regions,
    scale,
    segments,
    speed,
    sweep,
    tariffs,
)
from benchmarks.measure import in_own_process, measure

JOBS = speed.JOBS | peers.JOBS | outputs.JOBS | importance.JOBS | segments.JOBS
OTHERS = {
    "black-box": accuracy.report,
    "conditional": dependence.report,
    "drift-time": drift.report_time,
    "false-alarms": false_alarms.report,
    "faults": faults.report,
    "level": importance.report_level,
    "pairs": accuracy.report_pairs,
    "regions-french": regions.report,
    "regions-scale": regions.report_scale,
    "sage": importance.report_sage,
    "segments-found": segments.report_detection,
    "start-up": scale.start_up,
    "streaming": scale.streaming,
    "tariff": tariffs.report,
}


def report(name: str) -> bool:
    """Print one job's line for each contender. Return whether their answers agree."""
    job, found = JOBS[name], {}
    print(f"\n{name}: {job.title}")
    for contender in job.contenders:
        found[contender] = in_own_process(measure, job, contender)
    ours, agree = found["xaikit"], True
    for contender, measured in found.items():
        if measured is None:
            print(f"  {contender:22} not installed")
            continue
        line = f"  {contender:22} {measured.seconds:8.3f} s {measured.megabytes:6.0f} MB"
        if contender != "xaikit":
            ratio, gap = measured.seconds / ours.seconds, job.gap(ours.answer, measured.answer)
            goal = job.goals.get(contender, 2)
            verdict = f" (goal {goal}×{'' if ratio >= goal else ', MISSED'})" if goal else ""
            line += f"  {ratio:6.1f}×{verdict}"
            if not np.isnan(gap):
                line += f"  gap {gap:.1e}{'' if gap <= job.tolerance else ' DISAGREE'}"
            agree &= not gap > job.tolerance
        print(line, flush=True)
    return agree


def main() -> None:
    """Run the chosen jobs. Exit with 1 if any answers disagree."""
    names = [*JOBS, *OTHERS, *(f"sweep-{case}" for case in sweep.CASES)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"all, or those that start so: {', '.join(names)}")
    wanted = tuple(parser.parse_args().jobs or [""])
    packages = ("xaikit", "shap", "shapiq", "woodelf-explainer", "scikit-learn", "lightgbm")
    versions = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    print(f"Python {platform.python_version()}, {multiprocessing.cpu_count()} cores,", end=" ")
    print(", ".join(f"{name} {versions[name]}" for name in packages if name in versions))
    agreed = [report(name) for name in JOBS if name.startswith(wanted)]
    for name, other in OTHERS.items():
        if name.startswith(wanted):
            other()
    sweep.report(wanted)
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
