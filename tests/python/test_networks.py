"""The network learners, on cohorts whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

import paribus

ROLES = {"treatment": "t", "outcome": "y", "covariates": "X", "folds": 2, "threads": 1}


def curved(rows=1000):
    """The treatment and the outcome both depend on a square. The effect is 1 + x2."""
    random = np.random.default_rng(4)
    x = random.normal(size=(rows, 4))
    score = expit(0.5 * x[:, 0] ** 2 + 0.5 * x[:, 1] - 1)
    t = (random.random(rows) < score).astype(float)
    y = x[:, 0] ** 2 + x[:, 1] + t * (1 + x[:, 2]) + 0.5 * random.normal(size=rows)
    return {"X": x, "t": t, "y": y}, score


def learning(result):
    return result.to_dict()["learning"][0]


@pytest.mark.parametrize("head", [False, True])
def test_the_interval_covers_and_the_scores_are_near_the_truth(head):
    data, score = curved(1600)
    result = paribus.estimate(
        data, **ROLES, learner="tarnet", propensity_head=head, estimator="aipw"
    )
    found = result.estimates[0]
    assert found["lower"] < 1 + data["X"][:, 2].mean() < found["upper"] < found["lower"] + 0.25
    least = -np.log(np.where(data["t"] > 0, score, 1 - score)).mean()
    assert learning(result)["score_model"]["held_out_loss"] == pytest.approx(least, abs=0.015)
    fit = learning(result)["outcome_model"]["fit"]
    assert fit["factual_loss"] == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize("options", [{}, {"distance": "wasserstein", "learn_weights": True}])
def test_cfr_finds_each_row_s_effect(options):
    data, _ = curved(400)
    result = paribus.cate(data, **ROLES, learner="cfr", **options)
    assert np.sqrt(np.mean((result.rows["cate"] - 1 - data["X"][:, 2]) ** 2)) < 0.35


def test_learned_weights_bring_the_arms_together():
    data, _ = curved(300)
    data["t"] = (np.random.default_rng(1).logistic(size=300) < 1.5 * data["X"][:, 1]).astype(float)
    data["y"] += 2 * data["X"][:, 1]

    def distance(**options):
        result = paribus.estimate(data, **ROLES, learner="cfr", estimator="gformula", **options)
        fit = learning(result)["outcome_model"]["fit"]
        return fit["distance"] - fit["distance_by_chance"]

    assert distance(learn_weights=True) < 0.5 * distance()


def test_weights_decide_a_binary_outcome_s_risk_whatever_the_threads():
    random = np.random.default_rng(2)
    y = (random.random(400) < 0.5).astype(float)
    data = {"X": random.normal(size=(400, 2)), "t": np.arange(400) % 2, "y": y, "w": 4 - 3 * y}
    alone, shared = (
        paribus.cate(data, **ROLES | {"threads": threads}, learner="tarnet", weights="w").rows
        for threads in (1, 2)
    )
    for arm, name in enumerate(["mean_control", "mean_treated"]):
        own = data["t"] == arm
        assert alone[name].mean() == pytest.approx(
            np.average(y[own], weights=data["w"][own]), abs=0.03
        )
        assert np.array_equal(alone[name], shared[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "tarnet", "distance": "mmd"}, "without --learner cfr"),
        ({"learner": "tarnet", "learn_weights": True}, "without --learner cfr"),
        ({"learner": "cfr", "propensity_head": True}, "that cfr removes"),
        ({"learner": "glm", "propensity_head": True}, "without --learner tarnet"),
        ({"learner": "tarnet", "propensity_head": True, "propensity": "y"}, "both give the scores"),
        ({"learner": "cfr", "learn_weights": True, "estimator": "ipw"}, "no estimator chosen uses"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(paribus.BadInput, match=message):
        paribus.estimate(curved(50)[0], **ROLES, **options)


def test_one_miscoded_value_does_not_hide_its_column():
    data, _ = curved(400)
    untreated = data["X"][:, 0] ** 2 + data["X"][:, 1]
    data["X"][7, 0] = 9999
    found = paribus.cate(data, **ROLES, learner="tarnet").rows["mean_control"]
    assert np.median(np.abs(found - untreated)) < 0.25
