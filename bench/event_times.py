"""Times one event-time outcome beside a hundred, with one propensity model.

PARIBUS_BUILD=build PYTHONPATH=python python bench/event_times.py

The cohort is `simulate`'s dense one. Each outcome has its own hazard, from rare to common, and
about two thirds of the rows leave before the horizon of 1,825 days. The file takes 0.5 GB.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np

from paribus._library import PROGRAM
from reading import timed

HORIZON = 1825


def add_outcomes(path: Path, count: int, is_continuous: bool) -> None:
    random = np.random.default_rng(1)
    with h5py.File(path, "r+") as file:
        x, t = file["X"][:, :5], file["t"][:]
        censored = random.exponential(2000, len(t))
        flags = np.empty((len(t), count), np.int8)
        days = np.empty((len(t), count), np.float64 if is_continuous else np.int16)
        for k, risk in enumerate(np.geomspace(0.5, 0.005, count)):
            hazard = risk / HORIZON * np.exp(x @ random.normal(0, 0.2, 5) - 0.2 * t)
            event = random.exponential(1 / hazard)
            flags[:, k] = event <= np.minimum(censored, 3650)
            days[:, k] = np.minimum(np.minimum(event, censored), 3650)
        file["flag"], file["days"] = flags, days
        file["first_flag"], file["first_days"] = flags[:, 0], days[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--outcomes", type=int, default=100)
    parser.add_argument("--continuous", action="store_true", help="times that are all distinct")
    options, flags = parser.parse_known_args()  # the rest go to `estimate`
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cohort.h5"
        size = ["--rows", str(options.rows), "--columns", "50"]
        subprocess.run([PROGRAM, "simulate", path, *size], check=True, capture_output=True)
        add_outcomes(path, options.outcomes, options.continuous)
        common = [str(PROGRAM), "estimate", str(path), "--treatment", "t", "--covariates", "X"]
        common += ["--horizon", str(HORIZON), *flags]
        timed("one outcome", [*common, "--outcome", "first_flag", "--time", "first_days"])
        timed(f"{options.outcomes} outcomes", [*common, "--outcome", "flag", "--time", "days"])


if __name__ == "__main__":
    main()
