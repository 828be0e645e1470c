"""A command for every feature, and a cohort with a column for every role that they name."""

import shlex
import subprocess
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from workloads import OPTIONS, roles

COLUMNS = 37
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


def command_of(name: str) -> tuple[str, dict[str, str]]:
    """The verb and its options, of which the last to be given stands."""
    words = shlex.split(FEATURES[name])
    return words[0], {flag[2:]: value for flag, value in pairwise(words) if flag.startswith("--")}


def make_cohort(program: Path, rows: int) -> None:
    """As ROWS.h5, in the working folder."""
    shape = f"--rows {rows} --columns {COLUMNS} --kind ehr".split()
    subprocess.run([program, "simulate", f"{rows}.h5", *shape], check=True, capture_output=True)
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
