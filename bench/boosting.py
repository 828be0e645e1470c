"""Times `estimate --learner boosting` beside DoubleML with XGBoost at the same settings.

pip install DoubleML xgboost-cpu h5py
python bench/boosting.py --rows 200000 --threads 2

Paribus is timed as a whole command, once with the XGBoost that it finds and once with pip's.
DoubleML is timed from a table in memory, without its imports.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import doubleml
import h5py
import numpy as np
import xgboost
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

FOLDS = 5


class Patience(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Stops 20 trees after the best, or at `excess` times it."""

    def __init__(self, excess: int) -> None:
        super().__init__()
        self.excess, self.best, self.least = excess, 0, np.inf

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        (losses,) = evals_log["validation_0"].values()
        if losses[-1] < self.least:
            self.best, self.least = epoch + 1, losses[-1]
        return epoch + 1 >= max(self.best + 20, self.best * self.excess)


class Stopped(BaseEstimator):  # type: ignore[misc]
    """As in docs/learners.md, for over 2,500 rows: a linear index, and a fifth held out."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def widened(self, x: np.ndarray) -> np.ndarray:
        return x if self.slopes_ is None else np.column_stack([x, x @ self.slopes_])

    def find_index(self, x: np.ndarray, y: np.ndarray) -> None:
        centred, columns = x - x.mean(axis=0), x.shape[1]
        score = centred.T @ ((y - y.mean()) / y.std()).astype(x.dtype)
        slopes = np.linalg.solve(centred.T @ centred + columns * np.eye(columns), score)
        self.slopes_ = slopes.astype(x.dtype) if slopes @ score > 3 * columns else None

    def grow(self, kind: Any, x: np.ndarray, y: np.ndarray, curvature: float, excess: int) -> None:
        self.find_index(x, y)
        x = self.widened(x)
        held = np.random.default_rng(1).random(len(y)) < 0.2
        patience = Patience(excess)
        self.model_ = kind(
            n_estimators=2000,
            callbacks=[patience],
            learning_rate=0.1 * excess,
            max_depth=int(np.clip(np.log10(len(y)) * 1.5 - 1, 2, 6)),
            min_child_weight=5 * curvature,
            tree_method="hist",
            max_bin=64,
            n_jobs=self.threads,
        ).fit(x[~held], y[~held], eval_set=[(x[held], y[held])], verbose=False)
        self.trees_ = (0, min(patience.best * excess, 2000))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.model_.predict(self.widened(x), iteration_range=self.trees_))


class Regressor(RegressorMixin, Stopped):  # type: ignore[misc]
    def fit(self, x: np.ndarray, y: np.ndarray) -> "Regressor":
        self.grow(xgboost.XGBRegressor, x, y, 1, excess=2)
        return self


class Classifier(ClassifierMixin, Stopped):  # type: ignore[misc]
    def fit(self, x: np.ndarray, y: np.ndarray) -> "Classifier":
        self.classes_ = np.array([0, 1])
        self.grow(xgboost.XGBClassifier, x, y, float(y.var()), excess=1)
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.model_.predict_proba(self.widened(x), iteration_range=self.trees_))


def cohort(rows: int, columns: int) -> dict[str, np.ndarray]:
    """The effect is 1."""
    random = np.random.default_rng(1)
    x = random.uniform(-2, 2, (rows, columns)).astype(np.float32)
    confounder = x[:, 0] ** 2 - 4 / 3 + x[:, 1] * x[:, 2] / 2
    t = (random.logistic(size=rows) < 0.6 * confounder).astype(np.int8)
    return {"X": x, "t": t, "y": t + confounder + np.sin(2 * x[:, 3]) + random.normal(size=rows)}


def with_doubleml(data: dict[str, np.ndarray], threads: int) -> tuple[float, float]:
    table = doubleml.DoubleMLData.from_arrays(data["X"], data["y"], data["t"])
    model = doubleml.DoubleMLIRM(table, Regressor(threads), Classifier(threads), n_folds=FOLDS)
    model.fit()
    return model.coef[0], model.se[0]


def with_paribus(command: list[str], **environment: str) -> tuple[float, float]:
    output = subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    effect = json.loads(output.stdout)["estimates"][0]
    return effect["estimate"], effect["se_sandwich"]


def timed(label: str, work: Callable[[], tuple[float, float]]) -> None:
    began, processor = time.perf_counter(), sum(os.times()[:4])
    estimate, se = work()
    seconds, processor = time.perf_counter() - began, sum(os.times()[:4]) - processor
    print(f"{label:32}{seconds:8.2f} s{processor:8.2f} s of CPU  {estimate:.4f} ({se:.4f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--program", default="build/paribus")
    options = parser.parse_args()
    data = cohort(options.rows, options.columns)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "cohort.h5"
        with h5py.File(path, "w") as file:
            file.update(data)
        flags = "--treatment t --outcome y --covariates X --learner boosting --estimator aipw-ht"
        flags += f" --folds {FOLDS} --threads {options.threads} --json -"
        command = [options.program, "estimate", str(path), *flags.split()]
        pips, version = str(Path(xgboost.__file__).parent / "lib"), xgboost.__version__
        timed("Paribus", lambda: with_paribus(command))
        timed(f"Paribus, XGBoost {version}", lambda: with_paribus(command, LD_LIBRARY_PATH=pips))
        timed(f"DoubleML, XGBoost {version}", lambda: with_doubleml(data, options.threads))


if __name__ == "__main__":
    main()
