#!/usr/bin/env python3
"""Times every feature through the program and through Python, at three sizes.

PARIBUS_BUILD=build PYTHONPATH=python bench/features.py [FEATURE...]

The shapes are none of the other benchmarks'. Times are processor seconds on one thread, so that a
busy machine changes them little. Memory is the program's peak, and what Python adds to its arrays.
"""

import argparse
import os
import resource
import shlex
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import paribus
from paribus._library import PROGRAM
from workloads import OPTIONS, roles

COLUMNS = 37
SIZES = (4300, 23_000, 230_000)
LEARNER_SIZES = (400, 2300, 23_000)
LEARNERS = ("forest", "boosting", "gp", "tarnet", "cfr")
ROLES = "--treatment t --outcome y --covariates X"
ESTIMATE = f"estimate {ROLES} --replicates 128"

FEATURES = {
    "estimate": ESTIMATE,
    **{
        name: f"{ESTIMATE} --treatment {each.treatment} --outcome {each.outcome} {each.flags}"
        for name, each in OPTIONS.items()
    },
    "bca": f"{ESTIMATE} --interval bca",
    "formula": f"{ESTIMATE} --covariates 'X + ns(years, 4) * factor(group4) + log(weight)'",
    "files": f"{ESTIMATE} --report page.html --output result.h5 --save-rows rows.csv",
    "checkpoint": f"{ESTIMATE} --checkpoint saved",
    "diagnose": "diagnose --treatment t --covariates X --report page.html",
    "penalty": f"{ESTIMATE} --penalty cv",
    "days": f"{ESTIMATE} --time days --horizon 700",
    "times": f"{ESTIMATE} --time years --horizon 1.8 --competing taken --outcome rare",
    "controls": f"{ESTIMATE} --negative-controls C --estimator ipw --shared-propensity true",
    "cate": f"cate {ROLES} --replicates 128 --output effects.csv",
    "inspect": "inspect",
    "convert": "convert",
    **{name: f"estimate {ROLES} --learner {name}" for name in LEARNERS},
    **{f"cate-{name}": f"cate {ROLES} --learner {name} --output effects.csv" for name in LEARNERS},
}


def make_cohort(rows: int) -> None:
    paribus.simulate(f"{rows}.h5", rows=rows, columns=COLUMNS, kind="ehr", progress=False)
    random = np.random.default_rng(2)
    with h5py.File(f"{rows}.h5", "r+") as file:
        x = file["X"][:]
        more = roles(
            {"X": (x - x.mean(0)) / (x.std(0) + 1e-9), "t": file["t"][:], "y": file["y"][:]}, random
        )
        more["days"] = random.integers(1, 900, rows)
        more["rare"] = 1 * (random.random(rows) < 0.2) * (1 - more["taken"])
        more["C"] = 1 * (random.random((rows, 12)) < 0.1)
        file.update(more)


def settings(words: list[str]) -> dict[str, Any]:
    return {name[2:]: value for name, value in pairwise(words) if name.startswith("--")}


def through_program(rows: int, words: list[str]) -> tuple[float, float]:
    files = [f"{rows}.h5", *(["copy.h5"] if words[0] == "convert" else [])]
    flags = [f"--{name}={value}" for name, value in settings(words).items()]
    command = [str(PROGRAM), words[0], *files, *flags, "--threads=1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return (np.nan if status else usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024


def through_python(rows: int, words: list[str]) -> tuple[float, float]:
    with h5py.File(f"{rows}.h5") as file:
        data = {name: file[name][:] for name in file}
    options = {name.replace("-", "_"): value for name, value in settings(words).items()}
    options |= {"output": "copy.h5"} if words[0] == "convert" else {}
    options |= {} if words[0] == "inspect" else {"progress": False}
    warnings.simplefilter("ignore")
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        getattr(paribus, words[0])(data, threads=1, **options)
    except paribus.Error:
        began = np.nan
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.process_time() - began, added / 1024


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that no peak of memory is another's."""
    Path("saved").unlink(missing_ok=True)
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=list(FEATURES))
    names = parser.parse_args().features
    print(f"{'':22}{'program, s':>24}{'growth':>8}{'MB':>14}{'Python, s':>24}{'MB':>7}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in names:
            sizes = LEARNER_SIZES if "--learner" in FEATURES[name] else SIZES
            for rows in sizes:
                if not Path(f"{rows}.h5").exists():
                    apart(make_cohort, rows)
            words = shlex.split(FEATURES[name])
            own, python = (
                np.array([apart(work, rows, words) for rows in sizes])
                for work in (through_program, through_python)
            )
            times = ["".join(f"{each:8.2f}" for each in runs[:, 0]) for runs in (own, python)]
            growth = f"{own[2, 0] / own[1, 0]:8.1f}{own[1, 1]:7.0f}{own[2, 1]:7.0f}"
            print(f"{name:22}{times[0]}{growth}{times[1]}{python[2, 1]:7.0f}", flush=True)


if __name__ == "__main__":
    main()
