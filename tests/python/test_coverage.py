"""The default interval's rule, and a slice of the study in bench/coverage.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import paribus

study = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "bench/coverage.py")))


def summary_of(run, cohorts):
    return study.summarise(run, np.array([study.analyse(run, seed) for seed in range(cohorts)]))


def test_the_default_covers_where_the_percentile_interval_does_not():
    summary = summary_of(study.Run(500, "very poor overlap", 39), 200)
    shares = summary.covered / summary.given
    assert summary.given[0].min() >= 195
    assert 0.93 < shares[0].mean() < 0.975 and shares[0].min() > 0.89
    weighted = study.EFFECTS.index(("continuous", "difference", "ipw"))
    assert shares[0, weighted] > shares[1, weighted] + 0.02


def test_the_study_finds_a_wrong_model_and_a_failing_cell():
    run = study.Run(5000, "outcome model wrong", 39)
    summary = summary_of(run, 12)
    assert list(summary.is_judged[:3]) == [True, False, True]
    assert summary.bias[1] > 2 > 1 > abs(summary.bias[2])
    assert not study.faults({run: summary})
    judged = summary._replace(is_judged=np.ones_like(summary.is_judged))
    assert (run, study.EFFECTS[1]) in study.faults({run: judged})


@pytest.mark.parametrize("method", study.DERIVED)
def test_the_study_derives_the_limits_that_each_option_gives(method):
    run = study.Run(500, "poor overlap", 79)
    place = 5 + 2 * study.DERIVED.index(method)
    option = run._replace(option=("interval", method))
    own = study.analyse(run._replace(replicates=0) if method == "sandwich" else option, 1)
    assert study.analyse(run, 1)[:, place : place + 2] == approx(own[:, 3:5])


def known_scores(selection):
    random = np.random.default_rng(3)
    x = random.normal(size=800)
    e = special.expit(selection * x)
    return {"t": random.random(800) < e, "y": x + random.normal(size=800), "e": e}


def weighted(data, **options):
    roles = {"treatment": "t", "outcome": "y", "propensity": "e", "estimator": "ipw"}
    return paribus.estimate(data, **roles, replicates=199, **options)


@pytest.mark.parametrize("size", [None, 4])
def test_a_few_influential_rows_widen_the_default(size):
    data = known_scores(2.5)
    data["site"] = np.arange(800) // (size or 1)
    t, y, e = data["t"], data["y"], data["e"]
    influence, adjustment, unevenness = np.zeros(800), 0, 0
    for sign, arm, weights in ((1, t, 1 / e[t]), (-1, ~t, 1 / (1 - e[~t]))):
        shares = weights / weights.sum()
        influence[arm] = sign * shares * (y[arm] - shares @ y[arm])
        adjustment += sign * (shares @ y[arm] - y[arm].mean())
        unevenness += shares @ shares - 1 / arm.sum()
    influence = np.bincount(data["site"], influence)
    m = np.sum(influence**2) ** 2 / np.sum(influence**4)
    stretch = stats.t.ppf(0.975, 2 * m) / stats.t.ppf(0.975, 800 / size - 1 if size else np.inf)
    unseen = adjustment * 5 * np.sqrt(unevenness / m)
    assert -1 < unseen < 0

    cluster = "site" if size else None
    (plain,) = weighted(data, cluster=cluster, interval="percentile").estimates
    (found,) = weighted(data, cluster=cluster).estimates
    centre = plain["estimate"]
    assert found["lower"] == approx(centre + stretch * (plain["lower"] - centre) + unseen)
    assert found["upper"] == approx(centre + stretch * (plain["upper"] - centre))
    assert "widened" in found["reason"] and not plain["reason"]


def test_the_sandwich_interval_only_warns_and_a_learners_is_widened():
    data = known_scores(2.5)
    data["x"] = special.logit(data["e"])
    roles = {"treatment": "t", "outcome": "y", "propensity": "e", "estimator": "ipw"}
    (plain,) = paribus.estimate(data, **roles, replicates=0).estimates
    half = special.ndtri(0.975) * plain["se_sandwich"]
    assert [plain["lower"], plain["upper"]] == approx(plain["estimate"] + np.array([-half, half]))
    assert "too narrow" in plain["reason"]

    roles |= {"estimator": "aipw", "covariates": "x", "learner": "gp", "folds": 2}
    (found,) = paribus.estimate(data, **roles).estimates
    (plain,) = paribus.estimate(data, **roles, interval="percentile").estimates
    assert plain["upper"] - plain["lower"] == approx(2 * 1.959964 * plain["se_sandwich"])
    assert found["upper"] - found["lower"] > 1.05 * (plain["upper"] - plain["lower"])
    assert found["interval"] == "influence" and "widened" in found["reason"]


def test_good_overlap_leaves_the_percentile_interval():
    data = known_scores(0.5)
    assert weighted(data).estimates == weighted(data, interval="percentile").estimates


def test_shards_keep_the_widening(tmp_path):
    data = known_scores(2.5)
    parts = [tmp_path / f"{k}.h5" for k in (1, 2)]
    for k, part in enumerate(parts, 1):
        weighted(data, shard=f"{k}/2", output=part)
    (merged,), (whole,) = paribus.merge(parts).estimates, weighted(data).estimates
    assert merged["reason"] == whole["reason"]
    assert [merged["lower"], merged["upper"]] == approx([whole["lower"], whole["upper"]], abs=0.01)
