#!/usr/bin/env python3
"""Measures bias and the coverage of 95% intervals, on seeded cohorts with a known effect."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

import paribus

Array = NDArray[np.float64]
COLUMNS = ["x1", "x2", "x3", "x4", "x5"]
ON_TREATMENT = np.array([1, 1, 1, 1, 1]) / np.sqrt(5)
ON_OUTCOME = np.array([1, 1, 1, 1, -1]) / np.sqrt(5)
EFFECT = 0.5
INTERCEPTS = {"continuous": 0.0, "common": -1.25, "rare": -3.25}
ESTIMATORS = ("ipw", "gformula", "aipw")
MEASURES = (("continuous", "difference"), *product(("common", "rare"), ("difference", "ratio")))
EFFECTS = [(*measure, estimator) for measure in MEASURES for estimator in ESTIMATORS]
DERIVED = ("percentile", "normal", "basic", "sandwich")


class Scenario(NamedTuple):
    selection: float = 0.6  # the spread of the log odds of treatment
    wrong: str = ""  # the model that leaves out x1
    sites: int = 0

    def suits(self, estimator: str) -> bool:
        return (self.wrong, estimator) not in {("propensity", "ipw"), ("outcome", "gformula")}


SCENARIOS = {
    "good overlap": Scenario(),
    "poor overlap": Scenario(selection=1.5),
    "very poor overlap": Scenario(selection=2.5),
    "outcome model wrong": Scenario(wrong="outcome"),
    "treatment model wrong": Scenario(wrong="propensity"),
    "30 sites": Scenario(sites=30),
}


class Run(NamedTuple):
    rows: int
    scenario: str
    replicates: int  # (B + 1) / 40 is a whole rank
    option: tuple[str, str] | None = None


OVERLAPS = ("good overlap", "poor overlap", "very poor overlap")
OPTIONS = (("resample", "exponential"), ("resample", "multinomial"), ("interval", "bca"))
REPLICATES = {500: 999, 5000: 199, 50000: 119}
STUDY = (
    Run(200, "good overlap", 999),
    *(Run(rows, name, replicates) for rows, replicates in REPLICATES.items() for name in SCENARIOS),
    *(
        Run(rows, name, max(replicates, 199 * ("bca" in option)), option)  # BCa reads further out
        for rows, replicates in REPLICATES.items()
        for name in OVERLAPS[:2]
        for option in OPTIONS
    ),
)


def true_effect(outcome: str, scale: str) -> float:
    """On the log scale for a ratio. The covariates' part is standard normal in every scenario."""
    if outcome == "continuous":
        return EFFECT
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    control, treated = (
        np.average(special.expit(INTERCEPTS[outcome] + nodes + EFFECT * t), weights=weights)
        for t in (0, 1)
    )
    return float(treated - control if scale == "difference" else np.log(treated / control))


def draw_cohort(scenario: Scenario, rows: int, seed: int) -> dict[str, Any]:
    random = np.random.default_rng([rows, seed])
    cohort: dict[str, Any] = {}
    if scenario.sites:
        sizes = random.lognormal(sigma=0.5, size=scenario.sites)
        cohort["site"] = random.choice(scenario.sites, rows, p=sizes / sizes.sum())

    def normal(likeness: float) -> Array:
        """Standard normal, with this correlation between two rows of a site."""
        own = random.standard_normal(rows)
        if not scenario.sites:
            return own
        shared = random.standard_normal(scenario.sites)[cohort["site"]]
        return np.asarray(np.sqrt(likeness) * shared + np.sqrt(1 - likeness) * own)

    def happens(log_odds: Array, likeness: float) -> NDArray[np.bool_]:
        """A copula, so that the logistic model stays right across sites."""
        return np.asarray(special.ndtr(normal(likeness)) < special.expit(log_odds))

    x = np.array([normal(0.1) for _ in COLUMNS], dtype=np.float32)
    cohort |= zip(COLUMNS, x, strict=True)
    cohort["t"] = happens(scenario.selection * ON_TREATMENT @ x - 0.4, 0.2)
    predictor = ON_OUTCOME @ x + EFFECT * cohort["t"]
    cohort["continuous"] = predictor + normal(0.05)
    for outcome in ("common", "rare"):
        cohort[outcome] = happens(INTERCEPTS[outcome] + predictor, 0.05)
    return cohort


def estimate(run: Run, seed: int) -> paribus.Result:
    scenario = SCENARIOS[run.scenario]
    options: dict[str, Any] = dict([run.option] if run.option else [])
    if scenario.wrong:
        options[f"{scenario.wrong}_terms"] = COLUMNS[1:]
    return paribus.estimate(
        draw_cohort(scenario, run.rows, seed),
        treatment="t",
        outcome=list(INTERCEPTS),
        covariates=COLUMNS,
        estimator=ESTIMATORS,
        cluster="site" if scenario.sites else None,
        replicates=run.replicates,
        seed=seed,
        threads=1,
        device="cpu",
        progress=False,
        **options,
    )


def describe(effect: dict[str, Any], replicates: Array) -> list[float]:
    """The estimate, its own limits, and those of DERIVED without clusters; logarithms of ratios."""
    given = np.array([effect[key] for key in ("estimate", "lower", "upper")], dtype=float)
    if effect["interval"] and effect["upper"] is None:
        given[2] = np.inf
    if effect["scale"] == "ratio":
        given, replicates = np.log(given), np.log(replicates)
    centre, *own = given
    if effect["interval"] != "percentile":  # with few events, no option changes the interval
        return [centre, *own * (1 + len(DERIVED))]
    ordered = np.sort(replicates[~np.isnan(replicates)])
    rank = (len(ordered) + 1) // 40
    ends = ordered[[rank - 1, -rank]]
    normal, sandwich = (
        centre + special.ndtri([0.025, 0.975]) * (effect[key] or np.nan)
        for key in ("se", "se_sandwich")
    )
    return [centre, *own, *ends, *normal, *2 * centre - ends[::-1], *sandwich]


def analyse(run: Run, seed: int) -> Array:
    """For each of EFFECTS: the events of each arm, then what `describe` gives."""
    result = estimate(run, seed)
    document = result.to_dict()
    events = {
        outcome: [np.inf if outcome == "continuous" else arm["events"] for arm in report["arms"]]
        for outcome, report in zip(INTERCEPTS, document["outcomes"], strict=True)
    }
    found = {
        (effect["outcome"], effect["scale"], effect["estimator"]): (effect, replicates)
        for effect, replicates in zip(document["estimates"], result.replicates.T, strict=True)
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([events[key[0]] + describe(*found[key]) for key in EFFECTS])


class Summary(NamedTuple):
    """The last axis of each array is EFFECTS."""

    is_judged: NDArray[np.bool_]  # the model is right, and each arm expects 10 events
    bias: Array  # in standard deviations of the estimate
    given: Array  # the cohorts with an interval: the run's own, then each of DERIVED
    covered: Array


def summarise(run: Run, cohorts: Array) -> Summary:
    truth = np.array([true_effect(outcome, scale) for outcome, scale, _ in EFFECTS])
    fields = cohorts.transpose(2, 0, 1)
    events, centre, lower, upper = fields[:2], fields[2], fields[3::2], fields[4::2]
    errors = np.where(np.isfinite(centre), centre - truth, np.nan)
    is_right = [SCENARIOS[run.scenario].suits(estimator) for *_, estimator in EFFECTS]
    return Summary(
        (events.mean(1).min(0) >= 10) & is_right,
        np.nanmean(errors, 0) / np.nanstd(errors, 0, ddof=1),
        (lower <= upper).sum(1),
        ((lower <= truth) & (truth <= upper)).sum(1),
    )


def faults(summaries: dict[Run, Summary]) -> list[tuple[Run, tuple[str, ...]]]:
    """The default's cells that are under 94% or over 97%, by exact tests at 5% for them all."""
    cells = [
        (run, EFFECTS[k], summary.covered[0, k], summary.given[0, k])
        for run, summary in summaries.items()
        for k in np.flatnonzero(summary.is_judged & (run.option is None))
    ]
    return [
        (run, effect)
        for run, effect, covered, given in cells
        if min(stats.binom.cdf(covered, given, 0.94), stats.binom.sf(covered - 1, given, 0.97))
        < 0.05 / len(cells)
    ]


def print_table(heads: list[str], lines: list[list[str]]) -> None:
    for line in (heads, ["---"] * len(heads), *lines):
        print("|", " | ".join(line), "|")
    print()


def print_defaults(summaries: dict[Run, Summary]) -> None:
    lines = []
    for run, summary in summaries.items():
        if run.option:
            continue
        shares = 100 * summary.covered[0] / summary.given[0]
        texts = [
            f"{share:.1f}" if is_judged else f"*{share:.1f}*"
            for share, is_judged in zip(shares, summary.is_judged, strict=True)
        ]
        biases = np.abs(summary.bias).reshape(len(MEASURES), -1).max(0)
        groups = [*np.reshape(texts, (len(MEASURES), -1)), [f"{bias:.2f}" for bias in biases]]
        lines.append([f"{run.rows:,}", run.scenario, *map(" ".join, groups)])
    print_table(["rows", "cohorts", *map(", ".join, MEASURES), "bias"], lines)


def print_alternatives(summaries: dict[Run, Summary]) -> None:
    def spread(run: Run, method: int) -> str:
        summary = summaries[run]
        shares = (100 * summary.covered / summary.given)[method, summary.is_judged]
        return f"{shares.min():.1f}–{shares.max():.1f}"

    lines = []
    others = {(run.rows, run.scenario, run.option): run for run in summaries}
    for run in summaries:
        if run.option or run.scenario not in OVERLAPS or not summaries[run].is_judged.all():
            continue
        cells = [spread(run, method) for method in range(1 + len(DERIVED))]
        for option in OPTIONS:
            other = others.get((run.rows, run.scenario, option))
            cells.append(spread(other, 0) if other else "")
        lines.append([f"{run.rows:,}", run.scenario, *cells])
    print_table(["rows", "cohorts", "default", *DERIVED, *(name for _, name in OPTIONS)], lines)


def report(summaries: dict[Run, Summary]) -> None:
    print_defaults(summaries)
    print_alternatives(summaries)
    print("Significantly under 94% or over 97%:", faults(summaries) or "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--most-rows", type=int, default=50000, help="skip larger cohorts")
    parser.add_argument("--store", type=Path, help="a folder that keeps each run, to resume from")
    options = parser.parse_args()
    summaries = {}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool, TemporaryDirectory() as scratch:
        for run in sorted(STUDY, key=lambda run: run.rows):
            if run.rows > options.most_rows:
                break
            path = Path(options.store or scratch) / f"{run} x {options.cohorts}.npy"
            if not path.exists():
                cohorts = pool.map(partial(analyse, run), range(options.cohorts), chunksize=10)
                np.save(path, list(cohorts))
            summaries[run] = summarise(run, np.load(path))
    report(summaries)


if __name__ == "__main__":
    main()
