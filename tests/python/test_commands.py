"""Options, results, errors, progress and stopping."""

import html
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import h5py
import numpy as np
import pandas as pd
import pytest

import paribus

ROLES = {"treatment": "t", "outcome": "y", "covariates": "X"}


def test_the_example_gives_the_textbooks_estimate(examples):
    printed = subprocess.check_output([sys.executable, examples / "nhefs.py"], text=True)
    assert " ipw 3.441 " in " ".join(printed.split())  # What If, program 12.2


def test_a_frame_gives_what_the_program_gives(examples):
    path = examples / "nhefs.csv"
    flags = "--treatment qsmk --outcome wt82_71,death --covariates age+I(age^2)+factor(education)"
    flags += " --estimator ipw,aipw --estimand att --replicates 50 --level 0.9 --by sex --json -"
    command = [sys.executable, "-m", "paribus", "estimate", path, *flags.split()]
    expected = json.loads(subprocess.check_output(command))
    result = paribus.estimate(
        pd.DataFrame(np.genfromtxt(path, delimiter=",", names=True)),
        treatment="qsmk",
        outcome=["wt82_71", "death"],
        covariates=["age", "I(age^2)", "factor(education)"],
        estimator=("ipw", "aipw"),
        estimand="att",
        replicates=np.float64(50),
        level=0.9,
        by="sex",
        cluster=None,
    )
    assert result.estimates == expected["estimates"]
    assert result.subgroup_differences == expected["subgroup_differences"]
    assert result.notes == expected["notes"]
    assert result.to_frame().estimate.tolist() == [row["estimate"] for row in result.estimates]


@pytest.mark.parametrize(
    "name", ["blood pressure", "a,b", "a-b", "a:b", "log(x)", "2nd", " x", "µg/°C", '"', ".", 7]
)
def test_odd_names_survive(name, cohort, effect, least_squares):
    x, t, y = cohort["X"][:, 0], cohort["t"], cohort["y"]
    for wrap in (lambda data: data, lambda data: pd.DataFrame(data)):
        assert effect(wrap({"t": t, "y": y, name: x, "a": t}), [name]) == least_squares(x)
        assert effect(wrap({name: t, "y": y}), [], treatment=name) == least_squares()
        assert effect(wrap({"t": t, name: y}), [], outcome=name) == least_squares()


def test_levels_may_be_python_values(cohort, effect, least_squares):
    t = cohort["t"]
    for values, level in ((t == 1, True), (t + 1.0, 2.0), (pd.Categorical(t + 0.5), 1.5)):
        assert effect(cohort | {"t": values}, [], treated=level) == least_squares()


def test_replicates_and_files(cohort, tmp_path):
    files = {"json": tmp_path / "result.json", "output": tmp_path / "result.h5"}
    result = paribus.estimate(cohort, **ROLES, **files, replicates=40)
    assert result.replicates.shape == (40, 4)
    assert result.replicates.std(axis=0, ddof=1) == pytest.approx(result.to_frame().se.tolist())
    assert json.loads(files["json"].read_text()) == result.to_dict()
    with h5py.File(files["output"]) as file:
        assert np.array_equal(file["replicates"], result.replicates)
    assert "gformula" in repr(result)
    assert paribus.estimate(cohort, **ROLES, replicates=0).replicates.shape == (0, 4)
    with pytest.raises(TypeError, match="to_dict"):
        pickle.dumps(result)


def test_reports_keep_names_as_text(cohort, tmp_path):
    data = cohort | {"<script>": cohort["y"]}
    result = paribus.estimate(data, **ROLES | {"outcome": "<script>"}, replicates=0)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert html.escape(page.strip()) in result._repr_html_()


def test_reports_put_no_backticks_around_plain_names(cohort):
    data = {"new drug": cohort["t"], "y": cohort["y"], "age": cohort["X"][:, 0]}
    data["sex"] = 1 * (cohort["X"][:, 1] > 0)
    roles = {"treatment": "new drug", "outcome": ["y"], "covariates": ["age"], "by": "sex"}
    result = paribus.estimate(data, **roles, replicates=0)
    assert "Effect of new drug on y, by sex" in result.to_html()
    assert "`" not in str(result)


def test_diagnose(cohort):
    x, treated = cohort["X"][:, 0], cohort["t"] == 1
    spread = np.sqrt((x[treated].var(ddof=1) + x[~treated].var(ddof=1)) / 2)
    diagnosis = paribus.diagnose(cohort, treatment="t", covariates="X")
    balance = diagnosis.to_frame().set_index("term")
    assert balance.smd_before["X1"] == pytest.approx(
        (x[treated].mean() - x[~treated].mean()) / spread
    )
    assert 0 < diagnosis.ess["treated"] < treated.sum()


def test_a_failed_gate_carries_its_result(cohort):
    data = cohort | {"score": np.full(600, 0.5)}  # which balances nothing
    with pytest.raises(paribus.GateFailed) as caught:
        paribus.diagnose(data, treatment="t", covariates="X", propensity="score", gate=True)
    assert abs(caught.value.result.balance[0]["smd_after"]) > 0.5


def test_errors(cohort, tmp_path, examples):
    with pytest.raises(TypeError, match="did you mean 'replicates'"):
        paribus.estimate(cohort, **ROLES, replicate=5)
    with pytest.raises(TypeError, match="no option 'rows'"):
        paribus.estimate(cohort, **ROLES, rows=5)
    with pytest.raises(TypeError, match="names of columns"):
        paribus.estimate(cohort, **ROLES, weights=cohort["y"])
    with pytest.raises(ValueError, match="--estimand cannot be 'all'"):
        paribus.estimate(cohort, **ROLES, estimand="all")
    with pytest.raises(paribus.BadInput, match="zero byte"):
        paribus.estimate(cohort, **ROLES, estimand="ate\0")
    with pytest.raises(paribus.NotEstimable, match="one arm is empty"):
        paribus.estimate(cohort | {"t": np.ones(600)}, **ROLES)
    with pytest.raises(paribus.BadInput, match="cannot write"):
        paribus.estimate(cohort, **ROLES, json=tmp_path / "no" / "such.json")
    path = tmp_path / "cohort.parquet"
    pd.read_csv(examples / "nhefs.csv").to_parquet(path)
    with pytest.raises(paribus.BadInput, match="is the input"):
        paribus.convert(path, path)


def test_simulate_inspect_and_devices(tmp_path):
    path = tmp_path / "cohort.h5"
    effect = paribus.simulate(path, rows=500, columns=2)
    with h5py.File(path) as file:
        assert effect == file.attrs["true_effect"]
    assert "500 rows" in paribus.inspect(path)
    assert paribus.devices().startswith("cpu")
    assert "outcome_model: per-arm" in paribus.estimate.__doc__


def test_progress_reaches_the_calling_thread(cohort):
    seen = []
    paribus.estimate(
        cohort,
        **ROLES,
        replicates=10,
        progress=lambda *event: seen.append((threading.current_thread(), *event)),
    )
    assert seen[-1] == (threading.current_thread(), "bootstrapping", 1)


def test_ctrl_c_stops_a_job_of_hours():
    random = np.random.default_rng(1)
    x = random.normal(size=(100_000, 5))
    data = {"t": x[:, 0] > 0, "y": x[:, 1], "X": x[:, 2:]}

    def interrupt(stage, _):
        if stage == "bootstrapping":
            os.kill(os.getpid(), signal.SIGINT)

    before = threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # CTest may ignore it
    with pytest.raises(KeyboardInterrupt):
        paribus.estimate(data, **ROLES, replicates=10_000_000, progress=interrupt)
    signal.signal(signal.SIGINT, handler)
    assert threading.active_count() == before
