"""What a new user tries first, and what the messages and reports then say."""

import numpy as np
import pytest

import paribus


def refusal(data, **options):
    with pytest.raises(paribus.BadInput) as raised:
        paribus.estimate(data, **{"treatment": "t", "outcome": "y", "covariates": "X"} | options)
    return str(raised.value)


def test_a_role_that_is_computed_is_explained(cohort):
    assert "--treatment computes nothing" in refusal(cohort, treatment="I(grade == 2)")
    assert "--by computes nothing" in refusal(cohort, by="grade > 1")
    assert "computes nothing" not in refusal(cohort, by="grde")
    assert "its time to --time" in refusal(cohort, outcome="Surv(days, y)")


@pytest.mark.parametrize(
    ("options", "for_outcomes"),
    [({}, "--missing-outcome weight"), ({"time": "grade", "horizon": 2}, "--shared-propensity")],
)
def test_advice_on_missing_values_suits_what_is_missing(cohort, options, for_outcomes):
    whole = (cohort["y"] > 1).astype(float)
    half = np.where(np.arange(len(whole)) % 2, whole, np.nan)
    assert for_outcomes in refusal(cohort | {"y": half}, **options)
    message = refusal(cohort | {"y": whole, "X": half}, **options)
    assert "--missing indicator" in message and for_outcomes not in message


def test_reports_name_a_role_without_backticks(cohort):
    data = cohort | {"new drug": cohort["t"], "w, raw": np.ones(len(cohort["t"]))}
    roles = {"treatment": "new drug", "outcome": "y", "covariates": "X", "by": "grade"}
    result = paribus.estimate(data, **roles, replicates=0)
    assert "Effect of new drug on y, by grade" in result.to_html()
    assert "`" not in str(result)
    assert paribus.estimate(data, **roles, weights="w, raw", replicates=0).estimates
