#!/usr/bin/env python3
"""Measures how often plain and calibrated intervals hold the truth, on seeded, biased cohorts."""

import argparse
from itertools import product
from typing import Any

import numpy as np

import paribus

ROWS = 4000
OUTCOMES = 8
MEAN_BIAS = 0.15


def coverage(controls: int, spread: float, seed: int) -> list[float]:
    """Nothing has an effect. Each risk in the treated is off by a log-normal factor."""
    random = np.random.default_rng([controls, seed])
    treated = np.arange(ROWS) % 2
    count = OUTCOMES + controls
    bias = random.normal(MEAN_BIAS, spread, count)
    risks = np.exp(random.uniform(np.log(0.015), np.log(0.3), count) + np.outer(treated, bias))
    events = (random.random(risks.shape) < risks).astype(np.int8)
    data = {"t": treated, "Y": events[:, :OUTCOMES], "N": events[:, OUTCOMES:]}
    roles: dict[str, Any] = {"treatment": "t", "outcome": "Y", "negative_controls": "N"}
    result = paribus.estimate(data, **roles, estimator="crude", replicates=0, min_cell=0, threads=1)
    ratios = [each for each in result.estimates if each["scale"] == "ratio"][:OUTCOMES]
    return [
        float(np.mean([each[f"lower{kind}"] <= 1 <= each[f"upper{kind}"] for each in ratios]))
        for kind in ("", "_calibrated")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=250)
    studies = parser.parse_args().studies
    print("controls  sd of bias  plain  calibrated  its error")
    for controls, spread in product((5, 10, 30), (0, 0.1, 0.3)):
        shares = np.array([coverage(controls, spread, seed) for seed in range(studies)])
        plain, calibrated = shares.mean(0)
        error = shares[:, 1].std() / np.sqrt(studies)
        print(f"{controls:8} {spread:11} {plain:6.1%} {calibrated:11.1%} {error:10.1%}", flush=True)


if __name__ == "__main__":
    main()
