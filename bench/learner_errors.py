"""The learners' coverage on a curved cohort, and the size of cate's test under a constant effect.

PARIBUS_BUILD=build PYTHONPATH=python python bench/learner_errors.py coverage --cohorts 200
"""

import argparse
from typing import Any

import numpy as np

import paribus

ROLES: dict[str, Any] = {"treatment": "t", "outcome": "y", "covariates": "X", "progress": False}


def cohort(seed: int, rows: int, curved: bool) -> dict[str, np.ndarray]:
    """The effect is 1 in every row. Of five covariates, the first confounds it."""
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (rows, 5))
    confounder = x[:, 0] ** 2 - 4 / 3 if curved else x[:, 0]
    t = random.logistic(size=rows) < 0.7 * confounder
    return {"X": x, "t": t, "y": t + confounder + x[:, 1] / 2 + random.normal(size=rows)}


def coverage(options: argparse.Namespace, learner: str) -> str:
    settings = {"estimator": "aipw", "replicates": 0, "threads": options.threads}
    found = [
        paribus.estimate(cohort(seed, options.rows, True), learner=learner, **ROLES, **settings)
        for seed in range(options.cohorts)
    ]
    estimate, se, lower, upper = (
        np.array([result.estimates[0][key] for result in found])
        for key in ("estimate", "se_sandwich", "lower", "upper")
    )
    covered = np.mean((lower < 1) & (upper > 1))
    return (
        f"bias {estimate.mean() - 1:6.3f}  spread {estimate.std(ddof=1):.3f}  "
        f"se {se.mean():.3f}  covered {covered:.1%}"
    )


def size(options: argparse.Namespace, learner: str) -> str:
    """The regressions get a linear cohort, in which their models are right."""
    settings = {"learner": learner, "replicates": 0, "threads": options.threads}
    found = [
        paribus.cate(cohort(seed, options.rows, learner != "glm"), **ROLES, **settings)
        for seed in range(options.cohorts)
    ]
    z = np.array([result.variation["slope"] / result.variation["se"] for result in found])
    rejected = np.mean([result.variation["p"] < 0.05 for result in found])
    covered = np.mean([q["lower"] < 1 < q["upper"] for result in found for q in result.quintiles])
    return (
        f"z has mean {z.mean():5.2f} and spread {z.std(ddof=1):.2f}  "
        f"rejected at 5%: {rejected:.1%}  quintiles covered {covered:.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["coverage", "size"])
    parser.add_argument("--learners", default="glm,forest,boosting,gp,tarnet,cfr")
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.learners.split(","):
        line = {"coverage": coverage, "size": size}[arguments.case](arguments, name)
        print(f"{name:10}{line}", flush=True)
