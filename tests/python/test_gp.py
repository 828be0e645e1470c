"""The Gaussian process's intervals, through `cate`."""

import numpy as np

import paribus


def test_posterior_intervals_cover_and_are_withheld_from_clusters():
    random = np.random.default_rng(4)
    x = random.uniform(-2, 2, 400)
    t = random.logistic(size=400) < x**2 / 2 - 1
    effects = 1 + np.sin(x)
    y = x**2 + t * effects + random.normal(0, 0.3, 400)
    data = {"x": x, "t": t, "y": y, "site": np.arange(400) // 8}
    roles = {"treatment": "t", "outcome": "y", "covariates": "x", "learner": "gp", "folds": 2}
    rows = paribus.cate(data, **roles).rows
    assert np.sqrt(np.mean((rows["cate"] - effects) ** 2)) < 0.12
    assert np.mean((rows["lower"] < effects) & (effects < rows["upper"])) > 0.85
    assert np.median(rows["upper"] - rows["lower"]) < 0.4

    clustered = paribus.cate(data, **roles, cluster="site").rows
    np.testing.assert_array_equal(clustered["cate"], rows["cate"])
    assert np.isnan(clustered["lower"]).all()
