#!/usr/bin/env python3
"""Runs every feature on the processor and on a GPU, and compares their times and answers.

The gap is the largest between the two runs' estimates and limits, in standard errors. The trees are
left out, since their GPU path is XGBoost's own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from feature_runs import FEATURES, command_of, make_cohort

# Each replicate is within 0.02 of an exact refit. A learner's rounding steers its training.
MOST_GAP, MOST_LEARNER_GAP = 0.04, 0.5
LEARNER_SHARE = 20  # of the rows


def uses_gpu(name: str) -> bool:
    verb, settings = command_of(name)
    return verb in ("estimate", "cate") and settings.get("learner") not in ("forest", "boosting")


def run(program: Path, name: str, rows: int, device: str) -> tuple[float, dict[str, Any]]:
    verb, settings = command_of(name)
    settings.pop("replicates", None)
    settings |= {"device": device, "json": "-"}
    flags = [f"--{option}={value}" for option, value in settings.items()]
    Path("saved").unlink(missing_ok=True)
    began = time.perf_counter()
    ran = subprocess.run([program, verb, f"{rows}.h5", *flags], capture_output=True, text=True)
    if ran.returncode:
        print(ran.stderr[-400:], file=sys.stderr)
    return time.perf_counter() - began, {} if ran.returncode else json.loads(ran.stdout)


def gap(*results: dict[str, Any]) -> float:
    """NaN if a run failed. What neither run gives is left out."""
    if not all(results):
        return np.nan
    gaps = []
    for one, other in zip(*(result["estimates"] for result in results), strict=True):
        keys = [key for key in ("estimate", "lower", "upper") if one[key] or other[key]]
        pairs = np.array([[effect[key] for key in keys] for effect in (one, other)], dtype=float)
        if "ratio" in one["scale"]:
            pairs = np.log(pairs)
        if keys and (error := one["se"] or one["se_sandwich"]):
            gaps.extend(abs(pairs[0] - pairs[1]) / error)
    return float(np.max(gaps))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(filter(uses_gpu, FEATURES)))
    parser.add_argument("--program", type=Path, default="build/paribus")
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_args()
    program, faults = options.program.resolve(), []
    print(f"{'':22}{'rows':>9}{'cpu, s':>9}{'cuda, s':>9}{'gap':>9}   cuda's stages, s")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.features:
            is_learned = "--learner" in FEATURES[name]
            rows = options.rows // (LEARNER_SHARE if is_learned else 1)
            if not Path(f"{rows}.h5").exists():
                make_cohort(program, rows)
            (cpu, expected), (cuda, found) = (run(program, name, rows, d) for d in ("cpu", "cuda"))
            apart = gap(expected, found)
            if not apart <= (MOST_LEARNER_GAP if is_learned else MOST_GAP):
                faults.append(name)
            stages = found["run"]["seconds"] if found else {}
            laps = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in stages.items())
            print(f"{name:22}{rows:9}{cpu:9.2f}{cuda:9.2f}{apart:9.4f}   {laps}", flush=True)
    print("Failed, or too far apart:", ", ".join(faults) or "none")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
