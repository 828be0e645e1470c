"""Event times and shared propensity models, against plain loops in NumPy.

Every reference is a function of the rows' weights. So it also gives a replicate, from its saved
weights, and the sandwich error, from its derivatives by each weight.
"""

import re

import h5py
import numpy as np
import pandas
import pytest

import paribus
from test_batch import needs_mpi, run, stored
from test_penalty import lasso

HORIZON = 40
SCALES = ["difference", "ratio", "rmst-difference", "hazard-ratio"]
ROLES = {
    "treatment": "t",
    "outcome": "y",
    "time": "days",
    "horizon": HORIZON,
    "covariates": "x + z",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(rows, arms=2, whole=True, seed=3):
    """`y` ends the follow-up in `days` unless `death` or censoring does. `y2` has its own rows."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=rows), random.integers(2, size=rows)
    t = np.argmax(np.outer(0.7 * x - 0.4 * z, range(arms)) + random.gumbel(size=(rows, arms)), 1)
    ends = random.exponential([50 * np.exp(0.4 * t - 0.7 * x), np.full(rows, 120), 100 + 30 * z])
    second = random.exponential([60 * np.exp(-0.5 * x), np.full(rows, 90)])
    cut = np.floor if whole else np.asarray
    eligible = np.where(random.logistic(size=rows) < 0.6 + x / 2, 1, np.nan)
    return {
        "t": t,
        "x": x,
        "z": z,
        "y": 1.0 * (ends.argmin(0) == 0),
        "death": 1.0 * (ends.argmin(0) == 1),
        "days": cut(ends.min(0)),
        "y2": eligible * (second.argmin(0) == 0),
        "days2": eligible * cut(second.min(0)),
        "cost": eligible * (x + t + z + random.normal(size=rows)),
        "weight": random.uniform(0.5, 2, rows),
        "copies": random.integers(1, 4, rows),
        "ward": random.integers(40, size=rows),
        "sex": random.integers(2, size=rows),
        "score": np.clip(1 / (1 + np.exp(-0.7 * x)), 0.05, 0.95),
    }


def regress(design, labels, w):
    """The chances of each label, by Newton's method on a multinomial logit."""
    arms, columns = labels.max() + 1, design.shape[1]
    beta = np.zeros((arms - 1, columns))
    for _ in range(8):
        odds = np.exp(np.column_stack([np.zeros(len(w)), design @ beta.T]))
        chances = odds / odds.sum(1, keepdims=True)
        p = chances[:, 1:]
        score = (w[:, None] * (np.eye(arms)[labels][:, 1:] - p)).T @ design
        curvature = p[:, :, None] * (np.eye(arms - 1) - p[:, None, :])
        hessian = np.einsum("i,iab,ij,ik->ajbk", w, curvature, design, design)
        beta += np.linalg.solve(hessian.reshape(beta.size, -1), score.ravel()).reshape(beta.shape)
    return chances


def design_of(data):
    return np.column_stack([np.ones(len(data["t"])), data["x"], data["z"]])


def weigh(data, w, options):
    """The rows' weights after any trimming, and their inverse weights."""
    if "propensity" in options:
        chances = np.column_stack([1 - data["score"], data["score"]])
    elif "penalty" in options:
        x = design_of(data)[:, 1:]
        score = lasso(x, data["t"], w, options["penalty"])(x)
        chances = np.column_stack([1 - score, score])
    else:
        chances = regress(design_of(data), data["t"], w)
    if "trim" in options:
        w = w * (chances.min(1) >= options["trim"])
        chances = regress(design_of(data), data["t"], w)
    chances = np.clip(chances, options.get("clip", 0), 1 - options.get("clip", 0))
    tilts = {"ate": 1, "att": chances[:, 1], "ato": 1 / (1 / chances).sum(1)}
    return w, w * tilts[options.get("estimand", "ate")] / chances[np.arange(len(w)), data["t"]]


def curve(days, y, death, w, horizon=HORIZON):
    """The risk and the restricted mean."""
    times = np.unique(days[(days <= horizon) & (y + death > 0) & (w > 0)])
    at_risk = (days >= times[:, None]) @ w
    hazards = [
        (days == times[:, None]) @ (w * each) / at_risk for each in (y, np.maximum(y, death))
    ]
    survival = np.cumprod([1, *(1 - hazards[1])])
    return survival[:-1] @ hazards[0], survival @ np.diff([0, *times, horizon])


def cox(days, y, treated, w):
    events = (y == 1) & (days <= HORIZON) & (w > 0)
    later = days >= days[events, None]
    at_risk, beta = (later @ (w * ~treated), later @ (w * treated)), 0
    for _ in range(8):
        p = at_risk[1] * np.exp(beta) / (at_risk[0] + at_risk[1] * np.exp(beta))
        beta += w[events] @ (treated[events] - p) / (w[events] @ (p * (1 - p)))
    return beta


def contrasts(data, w, options, y, days):
    """In the result's order, with ratios as logarithms."""
    has = ~np.isnan(data[y] + data[days])
    found = []
    for weights in weigh(data, w if options.get("shared_propensity") else w * has, options):
        rows = data[days][has], data[y][has]
        death, t, own = data["death"][has] * ("competing" in options), data["t"][has], weights[has]
        control = curve(*rows, death, own * (t == 0))
        for arm in range(1, t.max() + 1):
            risk, mean = curve(*rows, death, own * (t == arm))
            ratio = cox(*rows, t == arm, own * np.isin(t, [0, arm]))
            found += [risk - control[0], np.log(risk / control[0]), mean - control[1], ratio]
    return np.array(found)


def reference(data, w, options):
    """The effects, and then the differences between subgroups."""
    groups = [data[options["by"]] == k for k in (0, 1)] if "by" in options else [1]
    effects = [
        [contrasts(data, w * group, options, *pair) for group in groups]
        for pair in zip(options["outcome"].split(","), options["time"].split(","), strict=True)
    ]
    gaps = [second - each[0] for each in effects for second in each[1:]]
    return np.concatenate([np.ravel(effects), *gaps])


def working(effects, values):
    ratios = np.array([effect["scale"].endswith("ratio") for effect in effects])
    return np.where(ratios, np.log(np.where(ratios, values, 1)), values)


def base_weights(data, options):
    weights = np.ones(len(data["t"])) * data.get(options.get("weights"), 1)
    return weights * data.get(options.get("frequency"), 1)


def sandwich(function, data, options):
    """The root of the summed squares of each unit's influence, by finite differences."""
    w = base_weights(data, options)
    units = data.get(options.get("cluster"), np.arange(len(w)))
    centre, step = function(w), 1e-6
    moves = np.array([function(w * (1 + step * (units == u))) - centre for u in np.unique(units)])
    squares = (moves / step) ** 2
    if "cluster" in options:
        return np.sqrt(squares.sum(0) * len(moves) / (len(moves) - 1))
    return np.sqrt((squares.T / data.get(options.get("frequency"), 1)).sum(1))


def check(function, data, options):
    """The estimates, their errors, and the first replicates."""
    result = paribus.estimate(data, **options, replicates=72, save_weights=72)
    effects = result.estimates + result.subgroup_differences
    found = working(effects, [effect["estimate"] for effect in effects])
    is_penalised = "penalty" in options
    se = np.array([effect["se" if is_penalised else "se_sandwich"] for effect in effects])
    gaps = found - function(base_weights(data, options))
    assert np.all(abs(gaps) <= (1e-3 if is_penalised else 1e-7) * se)
    if not is_penalised:
        assert se == pytest.approx(sandwich(function, data, options), rel=1e-3)
    result.write_hdf5("result.h5")
    with h5py.File("result.h5") as file:
        weights = file["weights"][:]
    count = len(result.estimates)
    for replicate in (0, 13, 71):
        found = working(result.estimates, result.replicates[replicate])
        gaps = found - function(weights[:, replicate])[:count]
        assert np.all(abs(gaps) <= 0.02 * se[:count])
    return result


BOTH = {"outcome": "y,y2", "time": "days,days2"}


@pytest.mark.parametrize(
    "options",
    [
        {"competing": "death", "estimand": "att", "weights": "weight", "cluster": "ward"},
        {"estimand": "ato", "by": "sex", "cluster": "ward", "resample": "exponential"},
        {"frequency": "copies", "clip": 0.2, "resample": "multinomial"},
        {"propensity": "score", "cluster": "ward"},
        {"control": "0", "cluster": "ward"},
        {"trim": 0.15, "cluster": "ward"},
        BOTH | {"missing": "drop", "cluster": "ward"},
        BOTH | {"shared_propensity": True, "cluster": "ward"},
    ],
    ids=lambda options: next(key for key in options if key not in BOTH),
)
def test_estimates_errors_and_replicates_are_those_of_plain_loops(options):
    rows = 120 if "frequency" in options else 400
    data = make(rows, arms=2 + ("control" in options), whole="by" not in options)
    options = ROLES | options
    result = check(lambda w: reference(data, w, options), data, options)
    assert [effect["scale"] for effect in result.estimates[:4]] == SCALES
    assert any("censoring" in each for each in result.to_dict()["assumptions"])


def test_a_penalised_propensity_model_is_refitted_and_shared():
    data, options = make(400), ROLES | BOTH | {"penalty": 0.03, "shared_propensity": True}
    result = check(lambda w: reference(data, w, options), data, options)
    assert [effect["se_sandwich"] is None for effect in result.estimates[3:5]] == [False, True]


def test_without_censoring_every_replicate_is_that_of_the_flag_at_the_horizon():
    data = make(60, seed=0)
    data["x"] += 1.5 * data["t"]  # so that some replicates need exact fits
    data["y"], data["flag"] = np.ones(60), 1.0 * (data["days"] <= 15)
    options = {"treatment": "t", "covariates": "x + z", "trim": 0.1, "estimator": "ipw"}
    timed = paribus.estimate(data, **ROLES | options | {"horizon": 15}, replicates=300)
    plain = paribus.estimate(data, **options, outcome="flag", replicates=300)
    assert timed.to_dict()["bootstrap"]["refitted_exactly"] > 0
    error = plain.estimates[0]["se_sandwich"]
    assert timed.estimates[0]["se_sandwich"] == pytest.approx(error)
    assert np.all(abs(timed.replicates[:, 0] - plain.replicates[:, 0]) <= 0.02 * error)


def test_curves_and_counts_are_those_of_plain_loops():
    data = make(600)
    result = paribus.estimate(data, **ROLES, competing="death", replicates=200)
    frame = pandas.DataFrame(result.curves)
    weights = dict(zip(["crude", "ipw"], weigh(data, np.ones(600), {}), strict=True))
    assert sorted(set(frame["time"])) == list(range(HORIZON + 1))
    days, ended = data["days"], data["y"] + data["death"] > 0
    for point in frame.itertuples():
        arm = data["t"] == int(point.arm)
        risk = curve(days, data["y"], data["death"], weights[point.estimator] * arm, point.time)[0]
        assert point.risk == pytest.approx(risk, abs=1e-10)
        assert point.events == data["y"][arm & (days <= point.time)].sum()
        assert point.at_risk == (arm & ((days > point.time) | (days == point.time) & ~ended)).sum()
        assert point.lower < risk < point.upper if point.events >= 5 else np.isnan(point.lower)
    last = frame.query("estimator == 'crude' and arm == '0'").iloc[-1]
    binomial = 2 * 1.96 * np.sqrt(last["risk"] * (1 - last["risk"]) / (data["t"] == 0).sum())
    assert 0.8 < (last["upper"] - last["lower"]) / binomial < 1.4


def test_a_competing_event_may_be_a_level_of_the_outcome():
    data = make(300)
    data["status"] = np.array(["lost", "relapse", "died"])[
        (data["y"] + 2 * data["death"]).astype(int)
    ]
    flags = paribus.estimate(data, **ROLES, competing="death", replicates=0)
    roles = ROLES | {"outcome": "status", "event": "relapse"}
    levels = paribus.estimate(data, **roles, competing="died", replicates=0)
    assert list(levels.to_frame()["estimate"]) == list(flags.to_frame()["estimate"])
    assert "cause-specific" in repr(levels)
    with pytest.raises(paribus.BadInput, match="name it with --competing"):
        paribus.estimate(data, **roles)
    data["coded"], data["never"] = data["y"] + 2 * data["death"], 2 * data["death"]
    several = paribus.estimate(
        data, **ROLES | {"outcome": "coded,never"}, competing=2, replicates=0
    )
    assert several.estimates[0]["estimate"] == flags.estimates[0]["estimate"]
    assert several.estimates[8]["mean_treated"] == 0


def test_few_events_give_score_intervals_or_none():
    data = make(400)
    data["y"] *= data["t"] == 0
    result = paribus.estimate(data, **ROLES, estimator="ipw", replicates=64)
    assert [effect["interval"] for effect in result.estimates] == ["score", "score", None, None]
    assert [effect["estimate"] for effect in result.estimates[1::2]] == [0, 0]
    assert all("under 5 events" in effect["reason"] for effect in result.estimates)
    assert result.to_dict()["bootstrap"]["failed"] == 0


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (-1, {}, r"row 8: the column 'days' is -1; a time"),
        (np.inf, {}, r"row 8: the column 'days' is infinite"),
        (np.nan, {"shared_propensity": True}, r"row 8: the column 'days' is missing"),
        (1, {"horizon": None}, "needs --horizon"),
        (1, {"time": None}, "does nothing without --time"),
        (1, {"time": "days,days2"}, "names 2 columns for 1 outcome"),
        (1, {"covariates": "x + days"}, "holds the outcome 'days'"),
        (1, {"estimator": "aipw"}, "crude and ipw"),
        (1, {"competing": "deaht"}, "death"),
        (1, {"missing_outcome": "weight"}, "does not suit --time"),
    ],
)
def test_bad_times_and_options_are_refused(cell, options, message):
    data = make(100)
    data["days"][7] = cell
    with pytest.raises(paribus.BadInput, match=message):
        paribus.estimate(data, **ROLES | options)


def test_a_horizon_past_an_arms_follow_up_is_refused():
    data = make(300)
    late = (data["t"] == 1) & (data["days"] > 30)
    data["days"][late], data["y"][late] = 30.5, 0
    with pytest.raises(paribus.NotEstimable, match="'t' = 1 is followed.*--horizon to 30 or less"):
        paribus.estimate(data, **ROLES)
    data["y"][late] = 1
    assert paribus.estimate(data, **ROLES, replicates=0).estimates[0]["mean_treated"] == 1


@pytest.mark.parametrize("replicates", [0, 64])
def test_an_outcome_that_falls_short_of_the_horizon_loses_only_its_own_risks(replicates):
    data = make(600)
    late = (data["t"] == 1) & (data["days"] > 30)
    data |= {"y2": np.where(late, 0, data["y"]), "days2": np.where(late, 30.5, data["days"])}
    result = paribus.estimate(data, **ROLES | BOTH, replicates=replicates)
    alone = paribus.estimate(data, **ROLES, replicates=replicates)
    for found, wanted in zip(result.estimates, alone.estimates, strict=False):
        assert found["lower"] == pytest.approx(wanted["lower"], abs=0.02 * wanted["se_sandwich"])
    weights = weigh(data, np.ones(600), {})
    for effects, w in zip(np.reshape(result.estimates[8:], (2, 4)), weights, strict=True):
        for effect in effects[:3]:
            assert [effect[key] for key in ("estimate", "mean_treated", "lower")] == [None] * 3
            assert re.fullmatch("No row with t = 1 is followed .* ends at 30.", effect["reason"])
        wanted = cox(data["days2"], data["y2"], data["t"] == 1, w)
        assert effects[3]["lower"] < effects[3]["estimate"] == pytest.approx(np.exp(wanted))
        assert effects[3]["reason"] is None
    points = pandas.DataFrame(result.curves).query("outcome == 'y2' and arm == '1'")
    assert points["risk"].isna().equals(points["time"] > 30)
    assert points.query("time > 30")[["lower", "upper"]].isna().all(axis=None)
    assert result.to_html().count('class="curve"') == 8


def test_masking_withholds_the_intervals_that_count_the_few_who_reach_the_horizon():
    data = make(600)
    late = np.flatnonzero((data["t"] == 1) & (data["days"] >= HORIZON))[3:]
    data["days"][late], data["y"][late] = 30.5, 0
    whole = paribus.estimate(data, **ROLES, replicates=0).estimates
    shown = paribus.estimate(data, **ROLES, replicates=0, min_cell=11).estimates
    assert [each["interval"] for each in whole[:4]] == ["score", "score", "sandwich", "sandwich"]
    assert [each["interval"] for each in shown[:4]] == [None, None, "sandwich", "sandwich"]


def test_masked_curves_give_away_no_small_count():
    data = make(500)
    whole = pandas.DataFrame(paribus.estimate(data, **ROLES, replicates=64).curves)
    masked = paribus.estimate(data, **ROLES, replicates=64, min_cell=11)
    shown = pandas.DataFrame(masked.curves)
    assert shown[["events", "competing", "censored"]].isna().all(axis=None)
    assert shown["risk"].isna().equals(shown["lower"].isna() & shown["risk"].isna())
    vertices = re.findall(r'class="curve"[^>]*points="([^"]*)"', masked.to_html())
    assert sum(len(each.split()) - 1 for each in vertices) == shown["risk"].count()
    for _, points in shown.groupby(["estimator", "arm"]):
        counted = whole.loc[points.dropna(subset="at_risk").index]
        events = whole.loc[points.dropna(subset="risk").index, "events"]
        assert len(events) > 4
        assert len(counted) > 0
        steps = [*np.diff([0, *events]), *np.diff([0, *counted["censored"]])]
        assert all(step == 0 or step >= 11 for step in steps)


def write(rows, **options):
    with h5py.File("cohort.h5", "w") as file:
        for name, column in make(rows, **options).items():
            file[name] = column
    roles = ROLES | BOTH | {"replicates": 72, "cluster": "ward", "competing": "death"}
    words = [each for name, value in roles.items() for each in (f"--{name}", value)]
    return ["estimate", "cohort.h5", *words, "--shared-propensity"]


def assert_same_curves(path, plain):
    (found, replicates), (wanted, others) = stored(path), stored(plain)
    effects = wanted["estimates"]
    for key in ("estimate", "se_sandwich"):
        values = [effect[key] for effect in found["estimates"]]
        assert values == pytest.approx([effect[key] for effect in effects], rel=1e-8)
    gaps = working(effects, replicates) - working(effects, others)
    assert np.all(abs(gaps) <= [0.02 * effect["se_sandwich"] for effect in effects])
    for one, other in zip(found["curves"], wanted["curves"], strict=True):
        assert one["at_risk"] == other["at_risk"]
        assert one["upper"][5:] == pytest.approx(other["upper"][5:], abs=1e-3)


def test_shards_checkpoints_and_tight_memory_change_nothing():
    words = [*write(135_000, whole=False), "--replicates", 20]  # over a span of blocks
    run(*words, "--output", "plain.h5", "--threads", 2)
    run(*words, "--output", "tight.h5", "--threads", 1, "--memory", "110M")
    assert np.array_equal(stored("tight.h5")[1], stored("plain.h5")[1])
    words = write(2000)
    run(*words, "--output", "plain.h5")
    for shard in (1, 2):
        run(*words, "--shard", f"{shard}/2", "--output", f"{shard}.h5")
    run("merge", "1.h5", "2.h5", "--output", "merged.h5")
    assert_same_curves("merged.h5", "plain.h5")
    run(*words, "--replicates", 30, "--checkpoint", "saved")
    run(*words, "--checkpoint", "saved", "--output", "resumed.h5")
    assert stored("resumed.h5")[0]["run"]["resumed"] == 30
    assert_same_curves("resumed.h5", "plain.h5")


@needs_mpi
@pytest.mark.parametrize(("rows", "split"), [(2000, "replicates"), (70_000, "rows")])
def test_ranks_agree_with_one_process(rows, split):
    words = [*write(rows, whole=False), "--replicates", 40]
    run(*words, "--output", "plain.h5")
    run(*words, "--output", "mpi.h5", ranks=2)
    assert stored("mpi.h5")[0]["run"]["split"] == split
    assert_same_curves("mpi.h5", "plain.h5")


# ---- Other families, with a shared propensity model ----


def shared_means(data, w, options):
    """The differences of crude, ipw, aipw and ipwra, for `cost` and then `y2`."""
    design, found = design_of(data), []
    w, inverse = weigh(data, w, options)
    for name in ("cost", "y2"):
        has, y = ~np.isnan(data[name]), np.nan_to_num(data[name])
        target = w * has * (data["t"] if options.get("estimand") == "att" else 1)

        def predict(weights, y=y, is_binary=name == "y2"):
            if is_binary:
                return regress(design, y.astype(int), weights)[:, 1]
            return design @ np.linalg.solve(design.T * weights @ design, design.T * weights @ y)

        means = []
        for rows in (has & (data["t"] == arm) for arm in (0, 1)):
            fitted = predict(w * rows)
            means.append(
                [
                    np.average(y, weights=w * rows),
                    np.average(y, weights=inverse * rows),
                    np.average(fitted, weights=target)
                    + np.average(y - fitted, weights=inverse * rows),
                    np.average(predict(inverse * rows), weights=target),
                ]
            )
        control, treated = np.array(means)
        links = [lambda m: m] + [np.log, lambda m: np.log(m / (1 - m))] * (name == "y2")
        found += [np.transpose([link(treated) - link(control) for link in links]).ravel()]
    return np.concatenate(found)


@pytest.mark.parametrize("options", [{}, {"estimand": "att", "weights": "weight"}])
def test_outcomes_keep_their_own_rows_under_one_propensity_model(options):
    data = make(500)
    options = options | {"treatment": "t", "outcome": "cost,y2", "covariates": "x + z"}
    options |= {"estimator": "crude,ipw,aipw,ipwra", "cluster": "ward"}
    with pytest.raises(paribus.BadInput, match="over 20%"):
        paribus.estimate(data, **options)
    options["shared_propensity"] = True
    result = check(lambda w: shared_means(data, w, options), data, options)
    document = result.to_dict()
    assert document["rows"]["used"] == 500
    assert document["estimates"][0]["rows_used"] == np.isfinite(data["cost"]).sum()
    assert document["outcomes"][1]["treated"]["events"] == np.nansum(data["y2"] * data["t"])
    assert any("One propensity model" in note for note in result.notes)
    blind = {key: options[key] for key in options if key not in ("estimator", "shared_propensity")}
    balance = [
        [term["smd_after"] for term in each.balance]
        for each in (result, paribus.diagnose(data, **blind))
    ]
    assert balance[0] == pytest.approx(balance[1], abs=1e-8)


def test_shared_scores_act_as_given_ones_would_on_the_eligible_rows():
    data = make(800)
    data["falls"] = np.floor(abs(data["cost"]))
    options = {"treatment": "t", "outcome": "falls", "person_time": "weight", "covariates": "x + z"}
    options |= {"estimator": "ipw-ht,gformula,aipw-ht,strata", "estimand": "ato", "strata": 3}
    shared = paribus.estimate(data, **options, shared_propensity=True, replicates=4, save_weights=1)
    shared.write_hdf5("result.h5")
    with h5py.File("result.h5") as file:
        drawn = file["weights"][:, 0]
    errors = np.array([effect["se_sandwich"] for effect in shared.estimates])
    estimates = shared.to_frame()["estimate"]
    for w, found, limit in (np.ones(800), estimates, 1e-6), (drawn, shared.replicates[0], 0.02):
        data |= {"w": w, "score": regress(design_of(data), data["t"], w)[:, 1]}
        given = {"propensity": "score", "weights": "w", "missing": "drop", "replicates": 0}
        wanted = paribus.estimate(data, **options | given).to_frame()["estimate"]
        gaps = working(shared.estimates, found) - working(shared.estimates, wanted)
        assert np.all(abs(gaps) <= limit * errors)


def test_an_outcome_that_lacks_a_few_rows_has_its_sizes_masked():
    data = make(500)
    data["y"][np.flatnonzero(data["t"] == 1)[:3]] = np.nan
    options = ROLES | BOTH | {"shared_propensity": True, "min_cell": 11, "replicates": 0}
    result = paribus.estimate(data, **options)
    document = result.to_dict()
    assert [each["treated"]["rows"] is None for each in document["outcomes"]] == [True, False]
    assert [each["rows"] for each in document["rows"]["missing"] if each["column"] == "y"] == [None]
    assert all(point["at_risk"] is None for point in result.curves if point["outcome"] == "y")
    treated = data["t"].sum()
    assert f"n&nbsp;=&nbsp;{treated}<" in result.to_html()
    assert not re.search(rf">{treated - 3}\b(?!\.)", result.to_html())
