"""Negative controls, against SciPy's optimiser and quadrature."""

import json

import h5py
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import paribus

Z = stats.norm.isf(0.025)
ROLES = {"treatment": "t", "covariates": "x", "estimator": ["crude", "ipw"], "replicates": 0}
CALIBRATED = ["estimate_calibrated", "lower_calibrated", "upper_calibrated"]


def make(controls=12, mean=0.3, sd=0.2, rows=4000, arms=2):
    """The treatment multiplies each control's risk by its bias, and that of y by 1.5 as well."""
    random = np.random.default_rng(3)
    x = random.normal(size=rows)
    t = np.where(random.logistic(size=rows) < x / 2, random.integers(1, arms, rows), 0)
    bias = mean + np.append(
        np.log(1.5), sd * stats.norm.ppf((np.arange(controls) + 0.5) / controls)
    )
    risks = random.uniform(0.04, 0.2, controls + 1) * np.exp(np.outer(t > 0, bias))
    events = (random.random(risks.shape) < risks).astype(float)
    group = random.integers(0, 2, rows)
    return {"t": t, "x": x, "y": events[:, 0], "N": events[:, 1:], "group": group}


def run(data, **options):
    return paribus.estimate(data, **ROLES | {"outcome": "y", "negative_controls": "N"} | options)


def pick(records, **wanted):
    return [each for each in records if all(each[key] == wanted[key] for key in wanted)]


def likeliest(values, errors):
    def loss(point):
        return -stats.norm.logpdf(values, point[0], np.hypot(point[1], errors)).sum()

    tight = {"xatol": 1e-9, "fatol": 1e-13}
    mean, sd = optimize.minimize(loss, [0, 0.3], method="Nelder-Mead", options=tight).x
    return mean, abs(sd)


def chance_under(limit, error, values, errors):
    """That a new bias plus noise is under the limit: a double integral, with flat priors."""
    means = np.linspace(-6, 6, 2401)

    def at(sd):
        spreads = np.hypot(sd, errors)
        weights = (
            np.exp((-(((values - means[:, None]) / spreads) ** 2) / 2).sum(1)) / spreads.prod()
        )
        under = stats.norm.cdf(limit, means, np.hypot(sd, error))
        return np.array([weights @ under, weights.sum()])

    under, total = integrate.quad_vec(at, 0, 4, epsrel=1e-7, points=[0.1, 0.5])[0]
    return under / total


def assert_calibrated(effect, values, errors, scale=np.log):
    estimate = scale(effect["estimate"])
    for side, chance in (("lower", 0.975), ("upper", 0.025)):
        error = abs(scale(effect[side]) - estimate) / Z
        limit = estimate - scale(effect[f"{side}_calibrated"])
        assert chance_under(limit, error, values, errors) == pytest.approx(chance, abs=1e-5)


@pytest.mark.parametrize(("sd", "replicates"), [(0.2, 0), (0, 0), (0.2, 200)])
def test_the_fit_and_the_intervals_are_scipys(sd, replicates):
    result = run(make(sd=sd), replicates=replicates)
    outcome, *controls = pick(result.estimates, estimator="ipw", scale="ratio")
    values = np.log([each["estimate"] for each in controls])
    errors = np.log([each["upper"] / each["lower"] for each in controls]) / (2 * Z)
    (fit,) = pick(result.systematic_error, estimator="ipw", scale="ratio")
    mean, spread = likeliest(values, errors)
    assert [fit["mean"], fit["sd"]] == pytest.approx([mean, spread], abs=1e-6)
    size = stats.norm(mean, max(spread, 1e-9)).ppf((np.arange(20000) + 0.5) / 20000)
    assert fit["expected_absolute"] == pytest.approx(np.abs(size).mean(), abs=1e-4)
    assert_calibrated(outcome, values, errors)
    assert_calibrated(controls[0], values[1:], errors[1:])
    assert outcome["lower_calibrated"] < 1.5 < outcome["upper_calibrated"]
    assert fit["misses"] == sum(not c["lower"] <= 1 <= c["upper"] for c in controls)
    missed = [not c["lower_calibrated"] <= 1 <= c["upper_calibrated"] for c in controls]
    assert fit["misses_calibrated"] == sum(missed)
    assert {each["lower_calibrated"] for each in pick(result.estimates, scale="difference")} == {
        None
    }


def test_continuous_outcomes_are_calibrated_whatever_their_units():
    data, random = make(rows=1000), np.random.default_rng(4)
    columns = random.normal(size=(1000, 13)) + np.outer(data["t"], random.normal(0.2, 0.1, 13))
    columns *= 10.0 ** np.arange(-6, 7)
    result = run(data | {"y": columns[:, 0], "N": columns[:, 1:]})
    centred = columns - np.array([columns[data["t"] == arm].mean(0) for arm in (0, 1)])[data["t"]]
    units = centred.std(0)
    outcome, *controls = pick(result.estimates, estimator="ipw")
    values, errors = (
        np.array([each[key] for each in controls]) / units[1:]
        for key in ("estimate", "se_sandwich")
    )
    assert_calibrated(outcome, values, errors, lambda value: value / units[0])


def test_each_arm_and_subgroup_has_the_fit_that_it_would_alone():
    data = make(arms=3, rows=8000)
    whole = run(data, by="group", control=0)
    alone = run({name: each[data["group"] == 1] for name, each in data.items()}, control=0)
    assert len(whole.systematic_error) == 2 * 2 * 2 * 2
    for found, expected in zip(pick(whole.estimates, subgroup="1"), alone.estimates, strict=True):
        assert [found[key] for key in CALIBRATED] == pytest.approx(
            [expected[k] for k in CALIBRATED]
        )


def test_controls_change_nothing_else_and_stay_out_of_the_tables():
    data = make()
    data["z"] = data["N"][::-1, 0].copy()
    data["N"][:300, 1] = np.nan
    settings = {"replicates": 60, "by": "group"}
    plain = run(data, outcome="y,z", negative_controls=None, **settings)
    mixed = run(data, outcome="N2,y,N1,z", **settings)
    found = [each for each in mixed.estimates if each["outcome"] in "yz"]
    for one, other in zip(found, plain.estimates, strict=True):
        for key in ("estimate", "lower", "upper", "lower_simultaneous", "upper_simultaneous"):
            assert one[key] == pytest.approx(other[key], abs=2e-3)
    assert {each["lower_simultaneous"] for each in pick(mixed.estimates, outcome="N2")} == {None}
    text, page = str(mixed), mixed.to_html()
    assert "N1" not in text
    assert text.count("  calibrated  ") == 2 * 2 * 2 * 2
    assert page.count("Estimated effect on") == 2
    assert page.count("Bootstrap distribution") == plain.to_html().count("Bootstrap distribution")
    assert page.count("<title>N1</title>") == 2


def test_controls_without_events_or_with_hidden_counts_are_left_out():
    data = make()
    data["N"][:, 0] = 0
    data["N"][data["t"] == 1, 1] = 0
    data["N"][np.flatnonzero(data["N"][:, 2] * data["t"])[7:], 2] = 0
    fewer = run(data | {"N": data["N"][:, 3:]}).systematic_error
    for options in ({}, {"min_cell": 11}):
        found = run(data, **options).systematic_error
        assert found == [each | {"left_out": ["N1", "N2", "N3"]} for each in fewer]
    assert run(data, replicates=20).to_dict()["bootstrap"]["failed"] == 0
    assert run(data, min_cell=0).systematic_error[0]["left_out"] == ["N1", "N2"]
    masked = run(data | {"y": data["N"][:, 2]}, min_cell=11)
    hidden = pick(masked.estimates, outcome="y") + pick(masked.estimates, outcome="N3")
    assert {each[key] for each in hidden for key in CALIBRATED} == {None}
    assert "<title>y</title>" not in masked.to_html()


def test_a_lower_limit_of_zero_stays_zero():
    data = make()
    data["y"][np.flatnonzero(data["y"] * data["t"])] = 0
    data["y"][0], data["t"][0], data["x"][0] = 1, 1, 12  # weighted, under half an event
    (ratio,) = pick(run(data).estimates, outcome="y", scale="ratio", estimator="ipw")
    assert ratio["lower"] == ratio["lower_calibrated"] == 0 < ratio["estimate_calibrated"]


def test_the_gate_judges_the_lead_estimators_error():
    run(make(mean=0, sd=0.05), gate=True)
    with pytest.raises(paribus.GateFailed, match=r"ipw's log risk ratio is 0\.[3-5]"):
        run(make(mean=0.4), gate=True)
    run(make(mean=0.4), gate=True, max_systematic_error=0.7)
    data = make(controls=5, mean=0, sd=0)
    data["N"][:, 0] = 0
    assert {each["lower_calibrated"] for each in run(data).estimates} == {None}
    with pytest.raises(paribus.GateFailed, match="takes 5 usable .* it has 4"):
        run(data, gate=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"negative_controls": "N1,N2"}, "names only 2"),
        ({"outcome": "N1"}, "every outcome is a negative control"),
        ({"negative_controls": "N,t"}, "take it out of --negative-controls"),
        ({"instrument": "group", "estimator": "2sls"}, "does not suit --instrument"),
        ({"negative_controls": None, "max_systematic_error": 1}, "does nothing"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(paribus.BadInput, match=message):
        run(make(rows=200), **options)


def test_a_dot_leaves_the_controls_out():
    found = paribus.diagnose(
        make(rows=300), treatment="t", outcome="y", negative_controls="N", covariates="."
    )
    assert [each["term"] for each in found.balance] == ["x", "group"]


def test_merged_shards_are_calibrated(tmp_path):
    data, parts = make(), [tmp_path / "1.h5", tmp_path / "2.h5"]
    for number, part in enumerate(parts, 1):
        run(data, replicates=100, shard=f"{number}/2", output=part)
    whole, merged = run(data, replicates=100), paribus.merge(parts, output=tmp_path / "all.h5")
    assert merged.estimates == whole.estimates
    assert str(merged) == str(whole)
    with h5py.File(tmp_path / "all.h5") as file:
        assert json.loads(file["json"][()])["systematic_error"] == whole.systematic_error != []


@pytest.mark.parametrize("shared", [False, True])
def test_event_times_are_judged_on_the_hazard_ratio(shared):
    data, random = make(controls=8), np.random.default_rng(5)
    bias = 0.4 + np.append(np.log(1.5), np.linspace(-0.2, 0.2, 8))
    times = np.ceil(random.exponential(1500 / np.exp(np.outer(data["t"], bias))))
    events, times = (times <= 400).astype(float), np.minimum(times, 400)
    events[:200, 3] = np.nan
    data |= {"y": events[:, 0], "N": events[:, 1:], "days": times[:, 0], "D": times[:, 1:]}
    settings = {"horizon": 365, "replicates": 100, "shared_propensity": shared}
    result = run(data, time="days,D", **settings)
    outcome, *controls = pick(result.estimates, estimator="ipw", scale="hazard-ratio")
    values = np.log([each["estimate"] for each in controls])
    errors = np.log([each["upper"] / each["lower"] for each in controls]) / (2 * Z)
    assert_calibrated(outcome, values, errors)
    assert outcome["lower_calibrated"] < 1.5 < min(outcome["upper_calibrated"], outcome["lower"])
    judged = [(f["estimator"], f["scale"]) for f in result.systematic_error if f["passes"] is False]
    assert judged == [("ipw", "hazard-ratio")]
    assert {each["scale"] for each in result.systematic_error} == {"ratio", "hazard-ratio"}
    assert result.to_html().count("Estimated effect on") == 1
    listed = run(data, outcome="N,y", time="D,days", **settings)
    assert str(listed) == str(result)


def test_an_outcome_after_its_controls_keeps_its_own_held_out_loss():
    data = make(controls=5, rows=200)
    data["y"] = 1000 * data["x"]
    result = run(data, outcome=["N", "y"], learner="gp", folds=2, estimator="aipw")
    [own] = pick(result.to_dict()["learning"], outcome="y")
    assert f"({own['outcome_model']['baseline_loss']:.0f} with" in str(result)
