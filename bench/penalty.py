#!/usr/bin/env python3
"""Times an L1-penalised propensity model beside glmnet and scikit-learn, and compares the fits.

The peers run on one core, and are credited with a perfect spread of their folds and replicates over
all the cores. cv.glmnet gets the same folds, and only the lambdas down to six past the best.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression

Array = NDArray[np.float64]
STEP = 1e-4 ** (1 / 99)


def run(*command: object) -> Any:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout


def deviations(x: Any, weights: Array) -> Array:
    mean = weights @ x / weights.sum()
    spread: Array = np.sqrt(np.maximum(0, weights @ x.power(2) / weights.sum() - mean**2))
    return spread


def objective(x: Any, t: Array, beta: Array, penalty: float) -> float:
    predictor = beta[0] + x @ beta[1:]
    loss = np.mean(np.logaddexp(0, predictor) - t * predictor)
    return float(loss + penalty * deviations(x, np.ones(len(t))) @ abs(beta[1:]))


def weighted_difference(x: Any, t: Array, y: Array, beta: Array, weights: Array) -> float:
    inverse = weights * (1 + np.exp((1 - 2 * t) * (beta[0] + x @ beta[1:])))
    return float(np.average(y, weights=inverse * t) - np.average(y, weights=inverse * (1 - t)))


def liblinear_seconds(x: Any, t: Array, weights: Array, penalty: float) -> float:
    """Scaling the columns is left out of the time. Its default tolerance is looser than ours."""
    kept = weights > 0
    scaled = sparse.csr_matrix(x @ sparse.diags(1 / np.maximum(deviations(x, weights), 1e-9)))[kept]
    model = LogisticRegression(
        l1_ratio=1, C=1 / (penalty * weights.sum()), solver="liblinear", intercept_scaling=100
    )
    began = time.process_time()
    model.fit(scaled, t[kept], sample_weight=weights[kept])
    return time.process_time() - began


def read_cohort(path: Path) -> tuple[Any, dict[str, Array]]:
    with h5py.File(path) as file:
        block = file["X"]
        arrays = tuple(block[name][:] for name in ("data", "indices", "indptr"))
        flags = sparse.csr_matrix(arrays, shape=tuple(block.attrs["shape"]))
        columns = {name: file[name][:].astype(float) for name in ("age", "sex", "t", "y")}
    plain = sparse.csr_matrix(np.column_stack([columns["age"], columns["sex"]]))
    return sparse.hstack([plain, flags], format="csc", dtype=float), columns


def compare(options: argparse.Namespace, folder: Path) -> None:
    shape = f"--rows {options.rows} --columns {options.columns} --non-zeros {options.non_zeros}"
    run(options.program, "simulate", folder / "cohort.h5", "--kind", "sparse", *shape.split())
    flags = "--treatment t --outcome y --covariates age+sex+X --estimator ipw --penalty cv --json -"
    flags += f" --replicates {options.replicates} --save-weights 1 --device cpu"
    flags += f" --output {folder}/result.h5 --save-rows {folder}/rows.h5"
    result = json.loads(run(options.program, "estimate", folder / "cohort.h5", *flags.split()))
    model, seconds = result["outcomes"][0]["models"][0], result["run"]["seconds"]
    penalty, largest = model["penalty"]["lambda"], model["penalty"]["largest_lambda"]
    x, columns = read_cohort(folder / "cohort.h5")
    t = columns["t"]
    with h5py.File(folder / "result.h5") as saved, h5py.File(folder / "rows.h5") as rows:
        weights, replicate = saved["weights"][:, 0].astype(float), saved["replicates"][0, 0]
        folds = rows["fold"][:]
    lambdas = largest * STEP ** np.arange(round(np.log(penalty / largest) / np.log(STEP)) + 7)
    arrays = {"t": t, "folds": folds, "weights": weights, "lambdas": lambdas, "lambda": [penalty]}
    for name, values in (
        arrays | {k: getattr(x, k) for k in ("data", "indices", "indptr")}
    ).items():
        np.asarray(values, dtype=float).tofile(folder / name)
    peer = json.loads(run("Rscript", Path(__file__).with_name("glmnet.R"), folder))

    cores = len(os.sched_getaffinity(0))
    ours = seconds["bootstrap"] / options.replicates
    refits = {"glmnet": peer["refit"], "liblinear": liblinear_seconds(x, t, weights, penalty)}
    print(f"lambda {penalty:.6g}, keeping {model['penalty']['kept']}; glmnet {peer['lambda']:.6g}")
    print(f"choosing it and fitting {seconds['fit']:.1f} s; cv.glmnet {peer['cv'] / cores:.1f} s")
    print(f"  ratio {peer['cv'] / cores / seconds['fit']:.1f}")
    print(f"a replicate {ours:.4f} s, in {result['bootstrap']['mean_passes']:.1f} passes")
    for name, own in refits.items():
        print(f"  {name} {own / cores:.2f} s, ratio {own / cores / ours:.1f}")

    names = ["(Intercept)", "age", "sex", *(f"X{j + 1}" for j in range(options.columns))]
    kept = dict(zip(model["terms"], model["coefficients"], strict=True))
    fits = np.array([kept.get(name, 0) for name in names]), np.fromfile(folder / "coefficients")
    print("objectives, ours first:", *(f"{objective(x, t, beta, penalty):.12f}" for beta in fits))
    exact = weighted_difference(x, t, columns["y"], np.fromfile(folder / "replicate"), weights)
    print(f"a replicate's error: {(replicate - exact) / result['estimates'][0]['se']:.4f} se")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/paribus")
    parser.add_argument("--rows", type=int, default=100000)
    parser.add_argument("--columns", type=int, default=10000)
    parser.add_argument("--non-zeros", type=int, default=200)
    parser.add_argument("--replicates", type=int, default=512)
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
