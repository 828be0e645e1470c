#!/usr/bin/env python3
"""Times every feature through the program and through Python, at three sizes.

PARIBUS_BUILD=build PYTHONPATH=python bench/features.py [FEATURE...]

The shapes are none of the other benchmarks'. Times are processor seconds on one thread, so that a
busy machine changes them little. Memory is the program's peak, and what Python adds to its arrays.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import paribus
from feature_runs import FEATURES, command_of, make_cohort
from paribus._library import PROGRAM

SIZES = (4300, 23_000, 230_000)
LEARNER_SIZES = (400, 2300, 23_000)


def through_program(rows: int, verb: str, settings: dict[str, str]) -> tuple[float, float]:
    files = [f"{rows}.h5", *(["copy.h5"] if verb == "convert" else [])]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [str(PROGRAM), verb, *files, *flags, "--threads=1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return (np.nan if status else usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024


def through_python(rows: int, verb: str, settings: dict[str, str]) -> tuple[float, float]:
    with h5py.File(f"{rows}.h5") as file:
        data = {name: file[name][:] for name in file}
    options: dict[str, Any] = {name.replace("-", "_"): value for name, value in settings.items()}
    options |= {"output": "copy.h5"} if verb == "convert" else {}
    options |= {} if verb == "inspect" else {"progress": False}
    warnings.simplefilter("ignore")
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        getattr(paribus, verb)(data, threads=1, **options)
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
                    apart(make_cohort, PROGRAM, rows)
            own, python = (
                np.array([apart(work, rows, *command_of(name)) for rows in sizes])
                for work in (through_program, through_python)
            )
            times = ["".join(f"{each:8.2f}" for each in runs[:, 0]) for runs in (own, python)]
            growth = f"{own[2, 0] / own[1, 0]:8.1f}{own[1, 1]:7.0f}{own[2, 1]:7.0f}"
            print(f"{name:22}{times[0]}{growth}{times[1]}{python[2, 1]:7.0f}", flush=True)


if __name__ == "__main__":
    main()
