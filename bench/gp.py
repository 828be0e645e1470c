"""How `--learner gp` grows with the rows, and its errors and coverage on simulated cohorts.

PARIBUS_BUILD=build PYTHONPATH=python python bench/gp.py growth --rows 100000,300000,1000000
PARIBUS_BUILD=build PYTHONPATH=python python bench/gp.py cohorts --rows 2000 --cohorts 10
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import paribus

NEW_ROWS = 1000


class Truth(NamedTuple):
    """Functions of x[column]. Those of a binary outcome give log odds."""

    control: Callable[[np.ndarray], np.ndarray]
    effect: Callable[[np.ndarray], np.ndarray | float]
    columns: int = 10
    is_binary: bool = False


TRUTHS = {
    "linear": Truth(lambda x: np.linspace(1, -0.5, 10) @ x, lambda x: 1),
    "curves": Truth(
        lambda x: np.sin(2 * x[0]) + x[1] ** 2 + abs(x[2]) + x[3] / 2 + (x[4] > 0.5),
        lambda x: 1 + np.tanh(2 * x[1]),
    ),
    "interactions": Truth(
        lambda x: x[0] * x[1] + np.sin(x[2] * x[3]) + x[4] * x[8], lambda x: x[0] * x[2] / 2 + x[9]
    ),
    "irrelevant": Truth(lambda x: x[0] ** 2 + x[1] * x[2] + x[3], lambda x: 1 + x[0] / 2, 50),
    "binary": Truth(
        lambda x: np.sin(1.5 * x[0]) + 0.7 * x[1] * x[2] - 0.5,
        lambda x: 0.5 + 0.7 * x[1],
        is_binary=True,
    ),
    "rare": Truth(lambda x: 0.4 * x[0] ** 2 + 0.6 * x[1] - 4.3, lambda x: 0.5, is_binary=True),
}


def draw(truth: Truth, rows: int, random: np.random.Generator) -> tuple[dict[str, Any], np.ndarray]:
    """A cohort whose last three columns are flags, and its true effects."""
    x = random.standard_normal((rows, truth.columns), np.float32).T
    x[-3:] = x[-3:] > 0.3
    t = random.logistic(size=rows) < x[0] ** 2 / 2 + x[1] / 2 - 0.8
    means = np.array([truth.control(x), truth.control(x) + truth.effect(x)], float)
    if truth.is_binary:
        means = 1 / (1 + np.exp(-means))
    own = np.where(t, means[1], means[0])
    y = random.random(rows) < own if truth.is_binary else own + random.normal(size=rows)
    return {"X": x.T, "t": t, "y": y}, means[1] - means[0]


def trial(truth: Truth, rows: int, seed: int, threads: int) -> np.ndarray:
    """Seconds, CPU seconds, the error, the coverage, and the true effects' spread, on new rows."""
    random = np.random.default_rng([rows, seed])
    cohort, _ = draw(truth, rows, random)
    new, effects = draw(truth, NEW_ROWS, random)
    roles: dict[str, Any] = {"treatment": "t", "outcome": "y", "covariates": "X"}
    roles["predict"] = {"X": new["X"]}
    began, processor = time.perf_counter(), time.process_time()
    found = paribus.cate(cohort, **roles, learner="gp", folds=2, threads=threads, progress=False)
    seconds = time.perf_counter() - began, time.process_time() - processor
    error = np.sqrt(np.mean((found.rows["cate"] - effects) ** 2))
    covered = np.mean((found.rows["lower"] <= effects) & (effects <= found.rows["upper"]))
    return np.array([*seconds, error, covered, effects.std()])


def growth(options: argparse.Namespace) -> None:
    """Each run is six fits: the score and the outcome, on each half and on the whole."""
    print("     rows  seconds  CPU seconds  per 100,000 rows  peak MB  error  covered")
    for rows in map(int, (options.rows or "100000,300000,1000000").split(",")):
        seconds, processor, error, covered, _ = trial(TRUTHS["curves"], rows, 0, options.threads)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{rows:9}{seconds:9.1f}{processor:13.1f}{processor * 1e5 / rows:18.1f}", end="")
        print(f"{peak:9}{error:7.3f}{covered:9.1%}", flush=True)


def cohorts(options: argparse.Namespace) -> None:
    print("truth         spread of effects  error  covered")
    for name, truth in TRUTHS.items():
        rows, seeds = int(options.rows or 2000), range(options.cohorts)
        trials = [trial(truth, rows, seed, options.threads) for seed in seeds]
        error, covered, spread = np.mean(trials, 0)[2:]
        print(f"{name:14}{spread:17.3f}{error:7.3f}{covered:9.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["growth", "cohorts"])
    parser.add_argument("--rows")
    parser.add_argument("--cohorts", type=int, default=10)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    {"growth": growth, "cohorts": cohorts}[arguments.case](arguments)
