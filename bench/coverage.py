#!/usr/bin/env python3
"""Measures the bootstrap's errors and intervals on seeded cohorts with a known effect."""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import h5py
import numpy as np

COLUMNS = 25
INTERCEPTS = {"continuous": 0.0, "common": -1.0, "rare": -3.5}
SCHEMES = ("exponential", "poisson", "multinomial")
ESTIMATORS = ("ipw", "gformula", "aipw")
FIELDS = ("estimate", "se", "lower", "upper")
EFFECT = 0.5
Results = dict[tuple[str, str], list[float]]


def true_effect(outcome: str) -> float:
    """The covariates' part of the predictor is standard normal, so quadrature is exact."""
    if outcome == "continuous":
        return EFFECT
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    odds_against = np.exp(-INTERCEPTS[outcome] - nodes)
    difference = 1 / (1 + odds_against * np.exp(-EFFECT)) - 1 / (1 + odds_against)
    return float(np.average(difference, weights=weights))


def write_cohort(path: str, rows: int, outcome: str, seed: int) -> None:
    random = np.random.default_rng([rows, seed])
    x = random.standard_normal((rows, COLUMNS), dtype=np.float32)
    treated = random.logistic(size=rows) < 0.2 * x[:, :10].sum(1) - 0.5
    predictor = INTERCEPTS[outcome] + x.sum(1) / np.sqrt(COLUMNS) + EFFECT * treated
    with h5py.File(path, "w") as file:
        file["X"], file["t"] = x, treated.astype(np.int8)
        if outcome == "continuous":
            file["y"] = predictor + random.standard_normal(rows)
        else:
            file["y"] = (random.logistic(size=rows) < predictor).astype(np.int8)


def analyse(options: argparse.Namespace, rows: int, outcome: str, seed: int) -> Results:
    results: Results = {}
    with tempfile.TemporaryDirectory() as folder:
        write_cohort(f"{folder}/cohort.h5", rows, outcome, seed)
        for scheme in SCHEMES:
            flags = f"--treatment t --outcome y --covariates X --json - --threads 1 --seed {seed}"
            flags += f" --device cpu --resample {scheme} --replicates {options.replicates}"
            command = [options.program, "estimate", f"{folder}/cohort.h5", *flags.split()]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode == 3:  # not estimable: the table counts it as giving no interval
                continue
            if run.returncode:
                raise RuntimeError(run.stderr)
            for effect in json.loads(run.stdout)["estimates"]:
                values = [effect.get(field) for field in FIELDS]
                if effect["scale"] == "difference" and None not in values:
                    results[scheme, effect["estimator"]] = values
    return results


def summarise(cohorts: list[Results], key: tuple[str, str], truth: float) -> str:
    usable = [results[key] for results in cohorts if key in results]
    if len(usable) < 2:
        return f"{len(usable)} | | "
    estimate, se, lower, upper = np.array(usable).T
    covered = np.mean((lower <= truth) & (truth <= upper))
    error = np.sqrt(covered * (1 - covered) / len(usable))
    return f"{len(usable)} | {se.mean() / estimate.std(ddof=1):.2f} | {covered:.1%} ± {error:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/paribus")
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000, 50000])
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--replicates", type=int, default=400)
    options = parser.parse_args()
    print("| rows | outcome | scheme | estimator | cohorts with an interval | se / sd | coverage |")
    print("| --- " * 7 + "|")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for rows, outcome in product(options.rows, INTERCEPTS):
            seeds = range(1, options.cohorts + 1)
            cohorts = list(pool.map(partial(analyse, options, rows, outcome), seeds))
            for key in product(SCHEMES, ESTIMATORS):
                summary = summarise(cohorts, key, true_effect(outcome))
                print(f"| {rows} | {outcome} | {' | '.join(key)} | {summary} |", flush=True)


if __name__ == "__main__":
    main()
