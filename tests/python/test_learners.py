"""Flexible learners in `estimate`, and `cate`. The trees stand for all learners in the plumbing."""

import csv
import subprocess

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import paribus
from paribus._library import PROGRAM
from plain_lasso import lasso

ROLES = {"treatment": "t", "outcome": "y", "covariates": "x + z", "threads": 1}
TREES = ROLES | {"learner": "boosting", "folds": 2}


def curved(rows, seed=1, slope=0.0):
    """Both the treatment and the outcome depend on x². The effect is 1 + slope * z."""
    random = np.random.default_rng(seed)
    x, z = random.uniform(-2, 2, (2, rows))
    t = (random.logistic(size=rows) < 0.7 * (x**2 - 4 / 3)).astype(int)
    return {"x": x, "z": z, "t": t, "y": t * (1 + slope * z) + x**2 + random.normal(size=rows)}


def by_name(result):
    return {each["estimator"]: each for each in result.estimates if each["scale"] == "difference"}


def read(path):
    with open(path) as file:
        rows = list(csv.DictReader(file))
    return {name: [row[name] for row in rows] for name in rows[0]}


def run(*words):
    return subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True)


# ---- estimate ----


def test_the_linear_g_formula_is_biased_on_a_curved_cohort():
    assert by_name(paribus.estimate(curved(600), **ROLES, replicates=0))["gformula"]["lower"] > 1.5


@pytest.mark.parametrize("learner", ["forest", "boosting", "gp", "tarnet", "cfr"])
def test_each_learner_covers_the_truth_there(learner):
    result = paribus.estimate(curved(600), **ROLES, learner=learner, folds=3)
    found = by_name(result)
    assert 0.5 < found["aipw"]["lower"] < 1 < found["aipw"]["upper"] < 1.5
    assert found["aipw"]["interval"] == "influence"
    for name in ("ipw", "gformula"):
        assert found[name]["lower"] is None and found[name]["se_sandwich"] is None
        assert "no valid interval" in found[name]["reason"]
    losses = result.to_dict()["learning"][0]
    # The noise has variance 1, and x² adds 1.4.
    assert 0.9 < losses["outcome_model"]["held_out_loss"] < 1.5
    assert losses["score_model"]["held_out_loss"] < losses["score_model"]["baseline_loss"]
    assert "not refitted" in repr(result) and "not refitted" in result.to_html()


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_trees_add_up_many_small_effects(learner):
    """The covariates explain a variance of 12, of which under a tenth may be left."""
    random = np.random.default_rng(1)
    x = random.normal(size=(1000, 12))
    t = random.logistic(size=1000) < x.sum(axis=1) / 6
    data = {"X": x, "t": t, "y": t + x.sum(axis=1) + random.normal(size=1000)}
    result = paribus.estimate(data, **TREES | {"learner": learner, "covariates": "X"})
    assert result.to_dict()["learning"][0]["outcome_model"]["held_out_loss"] < 1 + 12 / 10
    assert by_name(result)["aipw"]["lower"] < 1 < by_name(result)["aipw"]["upper"]


@pytest.mark.parametrize("estimand", ["ate", "att", "ato"])
def test_the_error_comes_from_the_influence_values(estimand, tmp_path):
    """With constant covariates, trees predict the other fold's means, and so show the folds."""
    random = np.random.default_rng(2)
    site, w = random.integers(30, size=400), random.uniform(1, 3, 400)
    t = random.integers(2, size=400)
    y = t + site / 10 + random.normal(size=400)
    data = {"x": np.ones(400), "z": np.zeros(400), "t": t, "y": y, "site": site, "w": w}
    options = {"estimand": estimand, "cluster": "site", "weights": "w", "estimator": "aipw"}
    result = paribus.estimate(data, **TREES, **options, save_rows=tmp_path / "rows.csv")
    e = np.array(read(tmp_path / "rows.csv")["score"], float)
    fold = e == e[0]
    assert len(set(e)) == 2 and all(len(set(fold[site == k])) == 1 for k in range(30))

    m = np.empty((2, 400))
    for held in (fold, ~fold):
        assert e[held][0] == pytest.approx(np.average(t[~held], weights=w[~held]), abs=0.02)
        for arm in (0, 1):
            rest = ~held & (t == arm)
            m[arm, held] = np.average(y[rest], weights=w[rest])
    tilt = {"ate": np.ones(400), "att": e, "ato": e * (1 - e)}[estimand]
    target = w * (t if estimand == "att" else tilt)
    effect = np.average(m[1] - m[0], weights=target)
    influence = target * (m[1] - m[0] - effect) / target.sum()
    for arm, sign, chance in ((1, 1, e), (0, -1, 1 - e)):
        inverse = w * (t == arm) * tilt / chance
        left = np.average(y - m[arm], weights=inverse)
        effect += sign * left
        influence += sign * inverse * (y - m[arm] - left) / inverse.sum()
    se = np.sqrt(30 / 29 * np.sum(np.bincount(site, influence) ** 2))
    assert result.estimates[0]["estimate"] == pytest.approx(effect, abs=0.02 * se)
    assert result.estimates[0]["se_sandwich"] == pytest.approx(se, rel=0.02)


def test_frequencies_give_the_expanded_file_s_answer():
    random = np.random.default_rng(3)
    x, z = random.integers(3, size=(2, 3000))
    t = (random.logistic(size=3000) < (x == 1) - 0.5).astype(int)
    y = (random.logistic(size=3000) < t / 2 + 2 * (x == 1) - 1).astype(int)
    cells, counts = np.unique(np.column_stack([x, z, t, y]), axis=0, return_counts=True)
    table = dict(zip("xzty", cells.T, strict=True))
    short = by_name(paribus.estimate(table | {"f": counts}, **TREES, frequency="f"))["aipw"]
    long = by_name(paribus.estimate({k: v.repeat(counts) for k, v in table.items()}, **TREES))
    se = long["aipw"]["se_sandwich"]
    assert short["estimate"] == pytest.approx(long["aipw"]["estimate"], abs=0.25 * se)
    assert short["se_sandwich"] == pytest.approx(se, rel=0.03)


@pytest.mark.parametrize("learner", ["forest", "boosting", "gp"])
@pytest.mark.parametrize("expanded", [False, True])
def test_a_row_s_copies_are_held_out_with_it(learner, expanded):
    """Nothing can be learned here, so a loss far from the baseline's is a memorised copy."""
    random = np.random.default_rng(4)
    x, z, y = random.normal(size=(3, 150))
    data = {"x": x, "z": z, "t": np.arange(150) % 2, "y": y, "f": np.full(150, 3)}
    options = TREES | {"learner": learner, "frequency": "f"}
    if expanded:
        order = random.permutation(450) // 3
        data, options["frequency"] = {name: data[name][order] for name in data}, None
    losses = paribus.estimate(data, **options).to_dict()["learning"][0]
    for model in (losses["score_model"], losses["outcome_model"]):
        assert 0.95 < model["held_out_loss"] / model["baseline_loss"] < 1.5


@pytest.mark.parametrize("learner", ["gp", "tarnet"])
def test_one_miscoded_confounder_does_not_move_the_estimate(learner):
    random = np.random.default_rng(5)
    x, z = random.uniform(-2, 2, (2, 400))
    t = random.logistic(size=400) < z
    data = {"x": x, "z": z, "t": t, "y": t + 2 * z + random.normal(size=400)}
    options = TREES | {"learner": learner, "estimator": "aipw"}
    clean = paribus.estimate(data, **options).estimates[0]
    z[np.flatnonzero(~t)[0]] = 999_999_999
    found = paribus.estimate(data, **options).estimates[0]
    assert found["estimate"] == pytest.approx(clean["estimate"], abs=clean["se_sandwich"])
    assert found["se_sandwich"] < 1.5 * clean["se_sandwich"]


def test_boosting_leaves_little_of_an_interaction_s_confounding():
    """Beside the estimate that knows both models, which has the same noise."""
    gaps = []
    for seed in range(2):
        random = np.random.default_rng(seed)
        x, noise = random.uniform(-2, 2, (8000, 4)), random.normal(size=8000)
        confounder = x[:, 0] ** 2 - 4 / 3 + x[:, 1] * x[:, 2] / 2
        e = expit(0.6 * confounder)
        t = random.random(8000) < e
        data = {"X": x, "t": t, "y": confounder + noise}
        found = by_name(paribus.estimate(data, **TREES | {"covariates": "X"}))["aipw"]
        known = np.average(noise, weights=t / e) - np.average(noise, weights=~t / (1 - e))
        gaps.append((found["estimate"] - known) / found["se_sandwich"])
    assert abs(np.mean(gaps)) < 1


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_units_and_company_change_nothing(learner):
    data, trees = curved(300), TREES | {"learner": learner, "estimator": "aipw"}
    alone = paribus.estimate(data, **trees).estimates[0]["estimate"]
    moved = data | {"x": 1e9 + data["x"], "y": 1e9 + 1024 * data["y"]}
    found = paribus.estimate(moved, **trees).estimates[0]["estimate"]
    assert found / 1024 == pytest.approx(alone, abs=0.01)
    other = {"other": np.where(data["z"] > 1.5, np.nan, data["x"]), "again": -data["y"]}
    together = paribus.estimate(data | other, **trees | {"outcome": "other,y,again"}).estimates
    assert [together[1]["estimate"], -together[2]["estimate"]] == pytest.approx([alone, alone])


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_a_covariate_that_nearly_decides_the_arm_gives_no_wild_estimate(learner):
    data = curved(600)
    data["t"] = np.where(data["z"] > 1, 1, data["t"])
    data["y"] = data["t"] + data["x"] ** 2
    found = by_name(paribus.estimate(data, **TREES | {"learner": learner}))
    assert abs(found["aipw"]["estimate"] - 1) < 0.3
    with pytest.raises(paribus.NotEstimable, match="no counterpart"):
        paribus.estimate(data | {"z": data["t"]}, **TREES | {"learner": learner})


@pytest.mark.parametrize(
    "options, words",
    [
        ({"penalty": 0.1}, "--penalty"),
        ({"instrument": "z", "covariates": "x"}, "--instrument"),
        ({"family": "poisson"}, "rates"),
        ({"replicates": 100}, "not refitted"),
        ({"estimator": "ipwra"}, "ipwra"),
        ({"estimator": "crude"}, "does nothing"),
        ({"covariates": "1"}, "needs a covariate"),
        ({"learner": "glm"}, "--folds does nothing"),
    ],
)
def test_what_a_learner_does_not_suit_is_refused(options, words):
    with pytest.raises(paribus.BadInput, match=words):
        paribus.estimate(curved(100), **TREES | options)


def test_rows_past_the_memory_and_arms_too_small_for_folds_are_refused():
    with pytest.raises(paribus.NoResource, match="holds its rows in memory"):
        paribus.estimate(curved(200_000), **TREES, memory="100M")
    with pytest.raises(paribus.NoResource, match="frequencies add up"):
        paribus.estimate(curved(100) | {"f": [10**6] * 100}, **TREES, frequency="f", memory="1G")
    with pytest.raises(paribus.NotEstimable, match="under two rows"):
        paribus.estimate(curved(100) | {"t": np.arange(100) < 2}, **TREES)


# ---- cate ----


def fit(design, y, weights, binary):
    coefficients = np.zeros(design.shape[1])
    for _ in range(12 if binary else 1):
        mean = expit(design @ coefficients) if binary else design @ coefficients
        curvature = weights * (mean * (1 - mean) if binary else 1)
        coefficients += np.linalg.solve(
            (design.T * curvature) @ design, design.T @ (weights * (y - mean))
        )
    return coefficients


@pytest.mark.parametrize("pooled, binary", [(False, False), (True, True)])
def test_regressions_give_each_row_the_spread_of_its_refits(pooled, binary, tmp_path):
    h5py = pytest.importorskip("h5py")
    data = curved(500, slope=0.5)
    if binary:
        data["y"] = (data["y"] > 2).astype(int)
    options = ROLES | {"replicates": 60}
    if pooled:
        options |= {"outcome_model": "pooled", "outcome_terms": "t * (x + z)"}
    paribus.estimate(data, **options, save_weights=60, output=tmp_path / "weights.h5")
    with h5py.File(tmp_path / "weights.h5") as file:
        replicates = file["weights"][:].T
    design = np.column_stack([np.ones(500), data["x"], data["z"]])
    link = expit if binary else np.asarray

    def means(weights):
        arms = (fit(design, data["y"], weights * (data["t"] == arm), binary) for arm in (0, 1))
        return [link(design @ coefficients) for coefficients in arms]

    rows = paribus.cate(data, **options).rows
    control, treated = means(np.ones(500))
    assert rows["mean_control"] == pytest.approx(control, abs=1e-6)
    assert rows["cate"] == pytest.approx(treated - control, abs=1e-6)
    assert rows["score"] == pytest.approx(expit(design @ fit(design, data["t"], 1, True)), abs=1e-6)
    spread = np.std([np.diff(means(weights), axis=0)[0] for weights in replicates], 0, ddof=1)
    assert rows["upper"] - rows["cate"] == pytest.approx(norm.ppf(0.975) * spread, rel=0.01)


def test_a_risk_that_no_replicate_can_move_gets_no_interval():
    data = curved(300)
    data["z"] = np.arange(300) < 20
    data["y"] = (data["y"] > 2) & ~data["z"]
    rows = paribus.cate(data, **ROLES, replicates=40).rows
    assert np.array_equal(np.isnan(rows["lower"]), data["z"])


def test_a_penalty_gives_each_row_the_lasso_s_effect_and_no_interval():
    random = np.random.default_rng(6)
    x, t = random.normal(size=(200, 250)), np.arange(200) % 2
    y = x[:, 0] + 2 * t * x[:, 1] + random.normal(size=200)
    options = ROLES | {"covariates": "X", "penalty": 0.2, "replicates": 20}
    result = paribus.cate({"X": x, "t": t, "y": y}, **options)
    for arm, name in enumerate(["mean_control", "mean_treated"]):
        means = lasso(x, y, 1.0 * (t == arm), 0.2, "gaussian")
        assert result.rows[name] == pytest.approx(means(x), abs=1e-3)
    assert np.isnan(result.rows["lower"]).all() and result.variation["p"] < 1e-3
    # Ranked by fits that had seen them, rows of pure noise would seem to differ.
    noise = {"X": x, "t": t, "y": random.normal(size=200)}
    assert paribus.cate(noise, **options | {"penalty": 0.1}).variation["p"] > 0.05


@pytest.mark.parametrize("learner", ["forest", "boosting"])
@pytest.mark.parametrize("events", [1, 6])
def test_trees_do_not_single_out_a_few_events(learner, events):
    data = curved(1000) | {"y": np.arange(1000) < events}
    rows = paribus.cate(data, **TREES | {"learner": learner}).rows
    assert max(rows["mean_control"].max(), rows["mean_treated"].max()) < 0.06


def test_trees_find_who_benefits():
    data = curved(2000, slope=1)
    result = paribus.cate(data, **TREES)
    rows = result.rows
    assert np.sqrt(np.mean((rows["cate"] - 1 - data["z"]) ** 2)) < 0.35  # a constant gives 1.15
    assert rows["mean_treated"] - rows["mean_control"] == pytest.approx(rows["cate"])
    assert result.variation["p"] < 1e-6
    # The means of 1 + z in the fifths of a uniform z.
    truth = [-0.6, 0.2, 1, 1.8, 2.6]
    assert [each["estimate"] for each in result.quintiles] == pytest.approx(truth, abs=0.45)
    assert "FOUND" in repr(result) and "by quintile" in result.to_html()


def test_the_test_of_variation_keeps_its_size():
    """A constant effect, in rows sorted by arm, with ties among the predictions."""
    z = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        x, t = random.integers(2, size=(300, 4)), np.arange(300) < 150
        data = {"X": x, "t": t, "y": t + x[:, 0] + random.normal(size=300)}
        variation = paribus.cate(data, **ROLES | {"covariates": "X"}, replicates=0).variation
        z.append(norm.isf(variation["p"]))
    assert abs(np.mean(z)) < 0.25 and 0.8 < np.std(z) < 1.15
    assert np.mean(np.array(z) > norm.isf(0.05)) < 0.09


@pytest.fixture
def graded():
    data = curved(300)
    data["grade"] = np.array(["high", "low", "mid"])[np.arange(300) % 3]
    data["y"] += 3 * data["t"] * (data["grade"] == "mid")
    return data


@pytest.mark.parametrize("options", [{}, {"learner": "boosting", "folds": 2}])
def test_new_rows_are_coded_as_the_data_were(graded, options):
    """They lack a level and have other knots, and there are more of them than a block holds."""
    options = ROLES | options | {"covariates": "ns(x, 3) + z + grade", "replicates": 0}
    own = paribus.cate(graded, **options).rows
    chosen = np.tile(np.flatnonzero((graded["grade"] != "high") & (graded["x"] > 0)), 50)
    new = {name: graded[name][chosen] for name in ("grade", "z", "x")}
    new["z"][[1, -1]] = np.nan, 9
    rows = paribus.cate(graded, **options, predict=new).rows
    assert rows["cate"][2:-1] == pytest.approx(own["cate"][chosen[2:-1]])
    assert np.isnan(rows["cate"][1])
    assert rows["outside_overlap"][[0, -1]].tolist() == [0, 1]


def test_levels_that_look_like_numbers_in_the_new_file_are_found(graded, tmp_path):
    graded["grade"] = np.array(["01", "2.0", "3+"])[np.arange(300) % 3]
    options = ROLES | {"covariates": "grade", "replicates": 0}
    new = tmp_path / "new.csv"
    new.write_text("id,grade\n1,2.0\n2,01\n")
    own = paribus.cate(graded, **options).rows["cate"]
    assert paribus.cate(graded, **options, predict=new).rows["cate"] == pytest.approx(own[[1, 0]])


def test_gaps_in_new_rows_take_their_indicators(graded):
    graded["z"][:40] = np.nan
    options = ROLES | {"missing": "indicator", "replicates": 0}
    own = paribus.cate(graded, **options).rows["cate"]
    new = {"x": [graded["x"][0], np.nan], "z": [np.nan, 0]}
    found = paribus.cate(graded, **options, predict=new).rows["cate"]
    assert found[0] == pytest.approx(own[0]) and np.isnan(found[1])


@pytest.mark.parametrize(
    "change, words",
    [
        ({"grade": ["low", "top"]}, 'row 2: grade has the level "top"'),
        ({"x": ["a", "b"]}, "'x' is text"),
        ({"x": [0, np.inf]}, "row 2: the term 'x' is infinite"),
        ({"z": None}, "no column 'z'"),
    ],
)
def test_a_fault_in_the_new_rows_is_named(graded, change, words):
    new = {"x": [0, 1], "z": [0, 1], "grade": ["low", "mid"]} | change
    new = {name: cells for name, cells in new.items() if cells}
    with pytest.raises(paribus.BadInput, match=words):
        paribus.cate(graded, **ROLES | {"covariates": "x + z + grade"}, predict=new)


def test_the_program_writes_a_line_for_each_row(examples, tmp_path):
    command = ["cate", examples / "nhefs.csv", "--treatment", "qsmk", "--outcome", "wt82_71"]
    command += ["--covariates", "age + sex", "--replicates", 50, "--output"]
    assert "quintile" in run(*command, tmp_path / "own.csv").stdout
    own = read(tmp_path / "own.csv")
    assert own["row"] == [*map(str, range(1, 1630))] and all(own["cate"])  # 63 have no outcome

    new = tmp_path / "new.csv"
    first = read(examples / "nhefs.csv")
    new.write_text(f"sex,age\n1,\n{first['sex'][0]},{first['age'][0]}\n")
    assert run(*command, tmp_path / "out.csv", "--predict", new).returncode == 0
    assert read(tmp_path / "out.csv")["cate"] == ["", own["cate"][0]]
    assert run(*command, new, "--predict", new).returncode == 2
    assert new.read_text().startswith("sex,age")


def test_small_counts_hide_the_quintiles():
    result = paribus.cate(curved(100), **ROLES, replicates=0, min_cell=11)
    assert result.quintiles == [] and result.to_dict()["cate"]["outside_overlap"] in (0, None)
    assert "withheld" in result.to_html()
    assert len(paribus.cate(curved(100), **ROLES, replicates=0).quintiles) == 5
