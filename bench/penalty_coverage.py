#!/usr/bin/env python3
"""Measures how often each interval of a penalised estimate covers the true effect."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import paribus

Array = NDArray[np.floating[Any]]
ESTIMATORS = ("ipw", "gformula", "aipw")
INTERVALS = ("percentile", "normal", "basic", "widened")
EFFECT = 0.5


class Scenario(NamedTuple):
    rows: int
    columns: int
    confounders: int
    outcome: str


SCENARIOS = (
    Scenario(2000, 100, 5, "binary"),
    Scenario(2000, 100, 50, "continuous"),
    Scenario(300, 400, 5, "continuous"),
    Scenario(10000, 200, 40, "binary"),
)


def patients(scenario: Scenario, rows: int, seed: int) -> tuple[Array, Array, Array]:
    """Flags that frailty makes commoner, and the two predictors, which have a spread of 1."""
    random = np.random.default_rng([*scenario[:3], seed])
    prevalence = 4 / np.arange(12, scenario.columns + 12)
    frailty = np.exp(0.4 * random.standard_normal((rows, 1)) - 0.08)
    flags = 1.0 * (random.random((rows, scenario.columns)) < frailty * prevalence)
    rank = np.arange(scenario.confounders)
    standard = (flags - prevalence)[:, rank] / np.sqrt((prevalence * (1 - prevalence))[rank])
    on_treatment = np.where(rank % 3 == 2, -1, 1) / np.sqrt(len(rank))
    on_outcome = np.where(rank % 5 == 4, -1, 1) * on_treatment
    return flags, standard @ on_treatment, standard @ on_outcome


def true_effect(scenario: Scenario) -> float:
    if scenario.outcome == "continuous":
        return EFFECT
    odds_against = np.exp(1 - patients(scenario, 200000, 0)[2])
    return float(np.mean(1 / (1 + odds_against * np.exp(-EFFECT)) - 1 / (1 + odds_against)))


def analyse(scenario: Scenario, replicates: int, seed: int) -> Array:
    """For each estimator: its estimate and error, each interval's limits, and its allowance."""
    flags, on_treatment, on_outcome = patients(scenario, scenario.rows, seed)
    random = np.random.default_rng(seed)
    t = 1 * (random.logistic(size=scenario.rows) < 0.8 * on_treatment - 0.4)
    y = on_outcome + EFFECT * t
    if scenario.outcome == "binary":
        y = 1.0 * (random.logistic(size=scenario.rows) < y - 1)
    else:
        y += random.standard_normal(scenario.rows)
    options: dict[str, Any] = {"penalty": "cv", "replicates": replicates, "seed": seed}
    roles: dict[str, Any] = {"treatment": "t", "outcome": "y", "covariates": "X"}
    result = paribus.estimate(
        {"t": t, "y": y, "X": flags},
        estimator=ESTIMATORS,
        threads=1,
        progress=False,
        **roles,
        **options,
    )
    lines = []
    for effect, values in zip(result.estimates, result.replicates.T, strict=True):
        if effect["scale"] != "difference":
            continue
        centre, se = effect["estimate"], effect["se"]
        ends = np.quantile(values, [0.025, 0.975], method="weibull")
        normal = centre + 1.96 * se * np.array([-1, 1])
        basic = 2 * centre - ends[::-1]
        own = [effect["lower"], effect["upper"]]
        lines.append([centre, se, *ends, *normal, *basic, *own, effect["bias_allowance"] or 0])
    return np.array(lines, dtype=float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--replicates", type=int, default=128)
    options = parser.parse_args()
    heads = (
        "rows",
        "columns",
        "confounders",
        "estimator",
        "bias / sd",
        "allowance / sd",
        "se / sd",
    )
    print(f"| {' | '.join(heads + INTERVALS)} | its width / percentile's |\n{'| --- ' * 12}|")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for scenario in SCENARIOS:
            seeds = range(1000, 1000 + options.cohorts)
            found = np.array(list(pool.map(partial(analyse, scenario, options.replicates), seeds)))
            truth = true_effect(scenario)
            for name, lines in zip(ESTIMATORS, found.transpose(1, 2, 0), strict=True):
                lower, upper = lines[2:-1:2], lines[3:-1:2]
                sizes = [lines[0].mean() - truth, lines[-1].mean(), lines[1].mean()]
                cells = [f"{size / lines[0].std(ddof=1):.2f}" for size in sizes]
                cells += [f"{share:.1%}" for share in ((lower <= truth) & (truth <= upper)).mean(1)]
                widths = (upper - lower).mean(1)
                cells.append(f"{widths[-1] / widths[0]:.2f}")
                print("|", " | ".join([*map(str, scenario[:3]), name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
