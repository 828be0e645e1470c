"""Penalised fits against a plain solver in NumPy."""

import ctypes
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

import paribus
from paribus import _job
from paribus._library import PollFunction, library
from plain_lasso import lasso

ROWS, FLAGS = 700, 60
LAMBDA = 0.012
ROLES = {"treatment": "t", "covariates": "age + year + X", "threads": 1}


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(3)
    frailty, age = random.normal(size=(2, ROWS))
    flags = random.random((ROWS, FLAGS)) < np.exp(frailty[:, None] / 2) / np.arange(3, FLAGS + 3)
    flags[:, 1] = flags[:, 0] | (random.random(ROWS) < 0.03)
    risk = age / 2 + flags[:, :6] @ [1, 0, -1, 1, 0, 1.5] - 0.7
    t = random.logistic(size=ROWS) < risk
    time = random.uniform(0.5, 2, ROWS)
    cost = 1e6 + t + 3 * risk + random.normal(size=ROWS)
    return {
        "age": 60 + 10 * age,
        "year": 2010.0 + np.round(2 * age + random.normal(size=ROWS)),
        "X": sparse.csr_array(flags * 1.0),
        "t": t * 1,
        "cost": cost,
        "gaps": np.where(random.logistic(size=ROWS) < risk - 1.5, np.nan, cost),
        "died": 1 * (random.logistic(size=ROWS) < risk + t - 1),
        "falls": random.poisson(time * np.exp(risk / 2)),
        "time": time,
        "w": random.uniform(0.5, 3, ROWS),
        "site": random.integers(40, size=ROWS),
    }


def design(people):
    return np.column_stack([people["age"], people["year"], people["X"].toarray()])


def effects(people, w, outcome="died", family="binomial", spared=(), penalty=LAMBDA, **options):
    """The differences by IPW, the g-formula and AIPW."""
    x, t, y = design(people), people["t"], people[outcome]
    time = people["time"] if family == "poisson" else np.ones(ROWS)
    score = lambda w: lasso(x, t, w, penalty, spared=spared)(x)  # noqa: E731
    if "trim" in options:
        w = w * (abs(score(w) - 0.5) <= 0.5 - options["trim"])
    e, seen = score(w), ~np.isnan(y)
    both = np.column_stack([t, x])
    kept = seen / lasso(both, seen, w, penalty, spared=[0])(both) if not seen.all() else 1
    y, means = np.nan_to_num(y), []
    for arm, chance in enumerate([1 - e, e]):
        inverse = w * (t == arm) * kept / chance
        if options.get("outcome_model") == "pooled":
            fit = lasso(both, y, w * seen, penalty, family, [0], time)
            m = fit(np.column_stack([np.full(ROWS, arm), x]))
        else:
            fitted = inverse if options.get("weighted") else w * seen * (t == arm)
            m = lasso(x, y, fitted, penalty, family, spared, time)(x)
        plugged = np.average(m, weights=w * time)
        residual = np.average(y / time - m, weights=inverse * time)
        means.append([np.average(y / time, weights=inverse * time), plugged, plugged + residual])
    return np.subtract(means[1], means[0])


CASES = {
    "binary": ({"outcome": "died"}, {}),
    "continuous": ({"outcome": "cost"}, {"outcome": "cost", "family": "gaussian"}),
    "counts": (
        {"outcome": "falls", "person_time": "time"},
        {"outcome": "falls", "family": "poisson"},
    ),
    "weights and clusters": ({"outcome": "died", "weights": "w", "cluster": "site"}, {}),
    "spared": ({"outcome": "died", "unpenalised": "age + year + X3"}, {"spared": [0, 1, 4]}),
    "pooled": ({"outcome": "died", "outcome_model": "pooled"}, {"outcome_model": "pooled"}),
    "trimmed": ({"outcome": "died", "trim": 0.2}, {"trim": 0.2}),
    "censored": (
        {"outcome": "gaps", "missing_outcome": "weight"},
        {"outcome": "gaps", "family": "gaussian"},
    ),
    "weighted regression": ({"outcome": "died", "estimator": "ipwra"}, {"weighted": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_estimate_and_each_replicate_are_exact_lassos(people, case, tmp_path):
    options, reference = CASES[case]
    options = {"estimator": "ipw,gformula,aipw"} | options
    path = tmp_path / "result.h5"
    run = {"penalty": LAMBDA, "replicates": 60, "save_weights": 2, "output": path}
    result = paribus.estimate(people, **ROLES | options | run)
    places = [k for k, each in enumerate(result.estimates) if each["scale"] == "difference"]
    wanted = [1] if "weighted" in reference else [0, 1, 2]
    found, errors = np.array([[result.estimates[k][f] for k in places] for f in ("estimate", "se")])
    weights = people["w"] if "weights" in options else np.ones(ROWS)
    assert (found - effects(people, weights, **reference)[wanted]) / errors == approx(0, abs=1e-3)
    assert {each["se_sandwich"] for each in result.estimates} == {None}
    with h5py.File(path) as file:
        for replicate, weights in zip(file["replicates"], file["weights"][:].T, strict=False):
            gaps = replicate[places] - effects(people, weights, **reference)[wanted]
            assert gaps / errors == approx(0, abs=0.02)


def test_the_default_interval_allows_for_what_halving_the_penalty_changes(people, tmp_path):
    options = ROLES | {"outcome": "died", "penalty": LAMBDA, "estimator": "ipw,gformula,aipw"}
    parts = [tmp_path / f"{part}.h5" for part in (1, 2)]
    for part, path in enumerate(parts):
        paribus.estimate(people, **options, replicates=40, shard=f"{part + 1}/2", output=path)
    ones = np.ones(ROWS)
    changes = effects(people, ones) - effects(people, ones, penalty=LAMBDA / 2)
    for result in (paribus.estimate(people, **options, replicates=40), paribus.merge(parts)):
        for each, change in zip(result.estimates[::3], changes, strict=True):
            limits = each["estimate"] + 1.96 * each["se"] * np.array([-1, 1])
            limits[int(change < 0)] -= 3 * change
            assert [each["lower"], each["upper"]] == approx(limits, abs=0.04 * each["se"])


def test_a_stopped_run_goes_on_from_its_checkpoint(people, tmp_path):
    options = ROLES | {"outcome": "died", "penalty": "cv", "trim": 0.1}
    saved = options | {"checkpoint": tmp_path / "saved"}
    paribus.estimate(people, **saved, replicates=12)
    with pytest.warns(paribus.Notice, match="12 of the 24"):
        resumed = paribus.estimate(people, **saved, replicates=24)
    plain = paribus.estimate(people, **options, replicates=24)
    assert [each["penalty"] for each in models(resumed)] == [
        each["penalty"] for each in models(plain)
    ]
    assert resumed.replicates[:, ::3] == approx(plain.replicates[:, ::3], abs=1e-3)


def stop_among_the_replicates(settings):
    def has_paused(_):
        path = settings["checkpoint"]
        return path.exists() and b'"paused":[0,' not in path.read_bytes()

    def estimate(options):
        poll = PollFunction(has_paused)
        library.pb_options_on_stop(options, poll, None)
        result, message = ctypes.c_void_p(), ctypes.create_string_buffer(2048)
        library.pb_estimate(None, options, ctypes.byref(result), message)

    words = {name: str(value) for name, value in settings.items()}
    _job.run(estimate, words | {"checkpoint-every": "0"}, progress=False)


def derail_replicates(checkpoint):
    """Makes every fraction in their states NaN, and seals the file again."""

    class Hash(ctypes.Structure):
        _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]

    whole = bytearray(checkpoint.read_bytes()[:-16])
    count = np.prod(json.loads(whole.split(b"\n")[1])["paused"])
    states = np.frombuffer(whole, offset=len(whole) - 8 * count)
    states[states % 1 != 0] = np.nan
    seal = ctypes.CFUNCTYPE(Hash, ctypes.c_char_p, ctypes.c_size_t)(
        ("XXH3_128bits", ctypes.CDLL("libxxhash.so.0"))
    )(bytes(whole), len(whole))
    checkpoint.write_bytes(whole + (seal.high << 64 | seal.low).to_bytes(16, "big"))


def test_a_replicate_that_goes_astray_is_refitted_exactly(people, tmp_path):
    """Left to themselves, only lassos too ill-conditioned for the plain solver do."""
    data, output = tmp_path / "people.h5", tmp_path / "result.h5"
    paribus.convert(people, data)
    options = ROLES | {"outcome": "died", "penalty": LAMBDA, "estimator": "ipw,gformula,aipw"}
    options |= {"replicates": 4, "checkpoint": tmp_path / "saved"}
    stop_among_the_replicates(options | {"data": data})
    derail_replicates(tmp_path / "saved")
    with pytest.warns(paribus.Notice, match="resuming"):
        result = paribus.estimate(data, **options, save_weights=4, output=output)
    assert result.to_dict()["bootstrap"]["refitted_exactly"] == 4
    with h5py.File(output) as file:
        for replicate, weights in zip(file["replicates"], file["weights"][:].T, strict=True):
            assert replicate[::3] == approx(effects(people, weights), abs=2e-4)


def models(result):
    return result.to_dict()["outcomes"][0]["models"]


def test_cross_validation_takes_the_lambda_of_least_held_out_loss(people, tmp_path):
    path = tmp_path / "rows.csv"
    result = paribus.diagnose(people, **ROLES, penalty="cv", save_rows=path)
    choice, folds = models(result)[0]["penalty"], pd.read_csv(path)["fold"].to_numpy()
    x, t = design(people), people["t"]
    assert choice["largest_lambda"] == approx(abs((t - t.mean()) @ x / x.std(axis=0)).max() / ROWS)

    def held_out_loss(penalty):
        chances = np.zeros(ROWS)
        for fold in range(1, 11):
            chances[folds == fold] = lasso(x, t, 1.0 * (folds != fold), penalty)(x[folds == fold])
        return -np.log(np.where(t, chances, 1 - chances)).mean()

    losses = [held_out_loss(choice["lambda"] * 1e4 ** (step / 99)) for step in (0, -1, 1, -6, 6)]
    assert choice["held_out_loss"] == approx(losses[0], rel=1e-4)
    assert np.argmin(losses) == 0


def test_a_given_lambda_repeats_the_chosen_one_on_any_threads(people):
    options = ROLES | {"outcome": "died", "estimator": "ipw", "replicates": 8}
    chosen = paribus.estimate(people, **options, penalty="cv")
    given = paribus.estimate(people, **options, penalty=models(chosen)[0]["penalty"]["lambda"])
    assert given.estimates[0]["estimate"] == approx(chosen.estimates[0]["estimate"], abs=1e-5)
    threaded = paribus.estimate(people, **options | {"threads": 2}, penalty="cv")
    assert threaded.estimates == chosen.estimates


def test_units_and_origins_do_not_matter(people):
    options = ROLES | {"outcome": "cost", "penalty": LAMBDA, "replicates": 40}
    columns = sparse.hstack([sparse.csr_array(people["year"][:, None]), 1e-30 * people["X"]])
    other = people | {"age": 1e40 * (people["age"] + 1e4), "X": sparse.csr_array(columns)}
    moved = paribus.estimate(other, **options | {"covariates": "age + X"})
    plain = paribus.estimate(people, **options)
    errors = [each["se"] for each in plain.estimates]
    assert (moved.replicates - plain.replicates) / errors == approx(0, abs=0.02)


def test_thousands_of_columns_are_taken_by_column_to_the_same_result(people):
    thrice = {name: np.concatenate([people[name]] * 3) for name in ("t", "died", "age", "year")}
    flags = sparse.vstack([people["X"]] * 3)
    wide = sparse.hstack([sparse.csr_array((3 * ROWS, 2500)), flags], format="csr")
    options = ROLES | {"outcome": "died", "penalty": LAMBDA, "replicates": 8, "trim": 0.05}
    found, plain = (paribus.estimate(thrice | {"X": x}, **options) for x in (wide, flags.tocsr()))
    errors = [each["se"] for each in plain.estimates]
    assert (found.replicates - plain.replicates)[:, ::3] / errors[::3] == approx(0, abs=0.02)


@pytest.mark.parametrize("penalty", [LAMBDA, "cv"])
def test_spared_powers_of_a_year_do_not_depend_on_its_origin(people, penalty):
    powers = "year + I(year^2) + I(year^3) + copy"
    options = ROLES | {"covariates": f"age + X + {powers}", "unpenalised": powers}
    options |= {"outcome": "died", "penalty": penalty, "replicates": 40}
    years = people["year"], people["year"] - 2010
    far, near = (paribus.estimate(people | {"year": v, "copy": 2 * v}, **options) for v in years)
    errors = [each["se"] for each in near.estimates[::3]]
    assert (far.replicates - near.replicates)[:, ::3] / errors == approx(0, abs=0.02)
    assert far.to_dict()["bootstrap"]["mean_passes"] < 15
    cubics = []
    for result, year in zip((far, near), years, strict=True):
        found = dict(
            zip(models(result)[0]["terms"], models(result)[0]["coefficients"], strict=True)
        )
        slope = found["year"] + 2 * found["copy"]
        cubics += [
            np.polyval([found["I(year^3)"], found["I(year^2)"], slope, found["(Intercept)"]], year)
        ]
    assert cubics[0] == approx(cubics[1], abs=1e-3)


def test_the_table_has_the_digits_that_the_bootstrap_error_calls_for(people):
    options = ROLES | {"outcome": "cost", "penalty": LAMBDA, "estimator": "ipw", "replicates": 40}
    result = paribus.estimate(people, **options)
    assert 0.1 < result.estimates[0]["se"] < 1
    assert f" {result.estimates[0]['estimate']:.3f}" in str(result)


def test_more_columns_than_rows_need_a_penalty(people):
    few = {name: people[name][:50] for name in ("t", "cost", "age", "year", "X")}
    with pytest.raises(paribus.Error, match="--penalty cv"):
        paribus.estimate(few, **ROLES, outcome="cost")
    result = paribus.estimate(few, **ROLES, outcome="cost", penalty="cv", replicates=100)
    assert result.to_dict()["bootstrap"]["failed"] == 0


def test_a_penalty_that_zeroes_everything_is_said_to(people):
    result = paribus.estimate(people, **ROLES, outcome="died", penalty=10, replicates=8)
    differences = [each["estimate"] for each in result.estimates if each["scale"] == "difference"]
    assert differences == approx([differences[0]] * 4, abs=1e-6)
    assert any("zeroes every column" in note and "propensity" in note for note in result.notes)


def test_a_column_that_all_but_copies_the_treatment_is_named(people):
    copy = people | {"drug": people["t"] * (np.arange(ROWS) % 100 > 0)}
    options = ROLES | {"covariates": "age + drug + X", "penalty": 0.02}
    assert any("'drug'" in note for note in paribus.diagnose(copy, **options).notes)
    with pytest.raises(paribus.Error, match="'drug'"):
        paribus.estimate(copy, **options, outcome="died")


@pytest.mark.parametrize("penalty", [0.0003, "cv"])
def test_columns_that_copy_the_treatment_between_them_are_named(people, penalty):
    doses = {"dose": np.eye(5)[people["site"] % 5] * people["t"][:, None]}
    options = ROLES | {"outcome": "died", "covariates": "age + X + dose", "penalty": penalty}
    with pytest.raises(paribus.NotEstimable, match="all but decided by 'dose.', 'dose.'"):
        paribus.estimate(people | doses, **options, replicates=0)


def test_masking_hides_the_losses_and_the_bias_which_follow_from_few_events(people):
    data = people | {"died": 1 * (np.arange(ROWS) % 45 == 0)}
    options = ROLES | {"outcome": "died", "penalty": "cv", "estimator": "aipw", "replicates": 8}
    whole, shown = (paribus.estimate(data, **options, min_cell=k) for k in (0, 11))
    assert abs(whole.estimates[0]["bias_allowance"]) > 0
    assert {each["bias_allowance"] for each in shown.estimates} == {None}
    for full, masked in zip(models(whole), models(shown), strict=True):
        hidden = dict.fromkeys(["largest_lambda", "held_out_loss", "held_out_null_loss"])
        rounded = approx(float(f"{full['penalty']['lambda']:.2g}"))
        assert masked["penalty"] == full["penalty"] | hidden | {"lambda": rounded}


def test_an_arm_with_no_events_has_a_risk_of_zero(people):
    quiet = people | {"died": people["died"] * people["t"]}
    result = paribus.estimate(quiet, **ROLES, outcome="died", penalty="cv", replicates=8)
    assert {each["mean_control"] for each in result.estimates} == {0}
    assert result.to_dict()["bootstrap"]["failures"]["no_convergence"] == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instrument": "died"}, "--instrument"),
        ({"treatment": "arm", "control": "0"}, "two arms"),
        ({"estimator": "crude"}, "does nothing"),
        ({"penalty": "lasso"}, "needs cv"),
    ],
)
def test_what_a_penalty_does_not_suit_is_refused(people, options, words):
    arms = people | {"arm": np.arange(ROWS) % 3}
    with pytest.raises(paribus.Error, match=words):
        paribus.estimate(arms, **ROLES | {"outcome": "cost", "penalty": "cv"} | options)
