"""Input past each documented limit is refused by name, in little memory and processor time."""

import gzip
import json
import os
import re
import resource
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest

from paribus._library import PROGRAM

ROWS = 2400
ROLES = {"treatment": "t", "outcome": "y", "covariates": "x1", "replicates": 0}


def run(*words, status=2, memory="256M", megabytes=400):
    """Running out of either cap would end with another status."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = subprocess.run(
        [PROGRAM, *words, "--memory", memory],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return " ".join((done.stderr if status else done.stdout).split())


def estimate(data, options=(), **how):
    """Through a spec, since a command line cannot hold the longest formulas."""
    spec = data.with_name("spec.json")
    spec.write_text(json.dumps(ROLES | dict(options)))
    return run("estimate", data, "--spec", spec, **how)


def sparse_block(file, name, shape, entries=0):
    group = file.create_group(name)
    group.attrs.update({"encoding-type": "csr_matrix", "shape": shape})
    group["indptr"] = np.zeros(shape[0] + 1, int)
    for part in ("data", "indices"):
        group.create_dataset(
            part, (entries,), "i1", chunks=(1 << 20,) if entries else None, fillvalue=1
        )
        group[part][:1] = np.ones(min(entries, 1))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("limits") / "table.h5"
    random = np.random.default_rng(1)
    with h5py.File(path, "w") as file:
        file["t"], file["y"] = np.arange(ROWS) // 100 % 2, random.normal(size=ROWS)
        for j in range(1, 41):
            file[f"x{j}"] = random.normal(size=ROWS)
        for levels in (10, 11, 100, 101, 1000, 1001):
            file[f"of{levels}"] = np.arange(ROWS) % levels
        file["other"] = np.arange(ROWS) // 3
        file["copies"], file["most_copies"] = np.full(ROWS, 2**24 + 1), np.full(ROWS, 2**24)
        file["huge"] = np.full(ROWS, 1.01e100)
        sparse_block(file, "S", (ROWS, 10_001))
    return path


FORTY = "(" + " + ".join(f"x{j}" for j in range(1, 41)) + ")"
PAST = {
    "columns": ({"covariates": "S"}, "10000 columns"),
    "columns of products": ({"covariates": "factor(of1000):factor(other)"}, "10000 columns"),
    "dense columns with a penalty": (
        {"covariates": "factor(of1000):factor(other)", "penalty": 0.1},
        "10000 columns beside those of sparse blocks",
    ),
    "terms": ({"covariates": FORTY + "^8"}, "too many terms"),
    "steps": ({"covariates": " + ".join([FORTY + "^2"] * 4000)}, "too many terms"),
    "degree": ({"covariates": ":".join(f"x{j}" for j in range(1, 10))}, "8 variables"),
    "levels": ({"covariates": "factor(of1001)"}, "1000"),
    "spline": ({"covariates": "ns(x1, 31)"}, "to 30"),
    "nesting": ({"covariates": "(" * 400_000 + "x1"}, "nested over 32"),
    "nesting by one": ({"covariates": "(" * 33 + "x1" + ")" * 33}, "nested over 32"),
    "nesting in I": ({"covariates": "I(" + "-" * 400_000 + "x1)"}, "nested over 32"),
    "length": ({"covariates": "x1".ljust(2**20 + 1)}, "1048576"),
    "magnitude": ({"covariates": "huge"}, "over 1e100"),
    "arms": ({"treatment": "of11", "control": "0"}, "10"),
    "subgroups": ({"by": "of101"}, "100"),
    "frequency": ({"frequency": "copies"}, "16777216"),
    "replicates": ({"replicates": 10_000_001}, "10000000"),
    "folds": ({"learner": "gp", "folds": 21}, "2 to 20"),
    "strata": ({"estimator": "strata", "strata": 51}, "2 to 50"),
    "seed": ({"seed": str(2**63)}, f"0 to {2**63 - 1}"),
    "threads": ({"threads": 1025}, "to 1024"),
}
AT = {
    "degree": {"covariates": ":".join(f"x{j}" for j in range(1, 9))},
    "spline": {"covariates": "ns(x1, 30)"},
    "nesting": {"covariates": "(" * 32 + "x1" + ")" * 32},
    "length": {"covariates": "x1".ljust(2**20)},
    "arms": {"treatment": "of10", "control": "0"},
    "subgroups": {"by": "of100"},
    "frequency": {"frequency": "most_copies"},
    "strata": {"estimator": "strata", "strata": 50},
    "seed": {"seed": 2**63 - 1, "replicates": 2},
}


@pytest.mark.parametrize("limit", PAST)
def test_an_analysis_past_a_limit(table, limit):
    options, words = PAST[limit]
    assert words in estimate(table, options).replace(",", "")


@pytest.mark.parametrize("limit", AT)
def test_an_analysis_at_a_limit(table, limit):
    assert "2,400 read" in estimate(table, AT[limit], status=0)


def test_a_gaussian_process_of_too_many_columns(table):
    options = {"covariates": "factor(of1000) + x1 + x2", "learner": "gp", "replicates": None}
    assert "at most 1000 columns" in estimate(table, options, memory="1G")


def test_more_levels_than_half_the_rows(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("t,y,x1\n" + "".join(f"{i % 2},{i},a{i // 2}\n" for i in range(39)))
    assert "20 levels, too many for a factor in so few rows" in estimate(path)


def test_a_penalised_model_of_over_a_million_columns(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"], file["y"], file["x1"] = [0, 1, 0, 1], [1.0, 2, 4, 3], [1.0, 2, 4, 3]
        sparse_block(file, "S", (4, 999_997))
    options = {"covariates": "S + x1 + I(x1^2) + I(x1^3) + log(x1)", "penalty": 0.1}
    message = estimate(tmp_path / "a.h5", options, memory="1G", megabytes=1000)
    assert "expands to over the limit of 1,000,000 columns" in message


def test_many_names_in_a_wide_table_are_found_without_a_search(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"], file["y"] = [0, 1, 0, 1], [1.0, 2, 4, 3]
        sparse_block(file, "S", (4, 300_000))
    terms = "+".join(f"S{j}" for j in range(1, 60_000))
    assert "too many terms" in estimate(tmp_path / "a.h5", {"covariates": terms})


@pytest.mark.parametrize(
    ("depth", "words"), [(2048, "needs a string"), (2049, "depth"), (1_000_000, "depth")]
)
def test_a_deeply_nested_spec(table, depth, words):
    spec = table.with_name("deep.json")
    spec.write_text('{"covariates": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")
    assert words in run("estimate", table, "--spec", spec)


def test_a_csv_line_of_ten_gigabytes(tmp_path):
    path = tmp_path / "long.csv.gz"
    megabyte = gzip.compress(b"7" * (1 << 20))
    for start in (b"", b"t,y\n" + b"0,1\n" * 100_000 + b"1,"):
        path.write_bytes(gzip.compress(start) + megabyte * 10_000)
        assert "longer than the limit" in run("inspect", path, memory="2G")


def test_a_csv_line_may_take_an_eighth_of_the_memory(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("t,y\n" + "1,2".ljust(2**20 - 1) + "\n0,1\n")
    assert "2 rows" in run("inspect", path, memory="8M", status=0)
    assert "line 2 is longer than the limit" in run("inspect", path, memory="6M")


def test_too_many_distinct_words(tmp_path):
    numbers = np.arange(10_000_001, dtype="<u4")
    letters = sum((numbers >> 6 * k & 63) << 8 * k for k in range(4)) + 0x30303030
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x1"] = letters.view("S4")
        file["t"] = file["y"] = numbers.astype("u1") % 2
    assert "too many distinct values" in estimate(tmp_path / "a.h5")


@pytest.mark.parametrize("rows", [2**31, 2**32 + 2])
def test_a_stata_file_that_declares_too_many_rows(tmp_path, rows):
    path = tmp_path / "a.dta"
    pd.DataFrame({"t": [0, 1]}).to_stata(path, version=118, byteorder="<")
    true, declared = (b"<N>" + count.to_bytes(8, "little") for count in (2, rows))
    path.write_bytes(path.read_bytes().replace(true, declared))
    assert "2,147,483,647 rows" in run("inspect", path)


def test_a_csv_with_too_many_columns(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text(("a," * 1_000_000 + "a\n") + ("1," * 1_000_000 + "1\n"))
    assert "1,000,000 columns" in run("inspect", path)


def declare(shape, kind="f8"):
    return lambda file: file.create_dataset("x1", shape, kind, chunks=True, fillvalue=None)


DECLARED = {
    "rows": (declare((4_000_000_001,)), "4,000,000,000"),
    "columns": (declare((4, 1_000_001)), "1,000,000"),
    "string": (declare((4,), "S65537"), "65,536"),
    "sparse columns": (lambda file: sparse_block(file, "x1", (4, 10**12)), "limit"),
    "sparse entries": (lambda file: sparse_block(file, "x1", (4, 300), 2**31), "2,147,483,647"),
}


@pytest.mark.parametrize("limit", DECLARED)
def test_hdf5_that_declares_too_much(tmp_path, limit):
    add, words = DECLARED[limit]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"], file["y"] = [0, 1, 0, 1], [1.0, 2, 4, 3]
        add(file)
    assert words in estimate(tmp_path / "a.h5")


def test_an_hdf5_chunk_of_four_gigabytes(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["t"], file["y"] = [0, 1, 0, 1], [1.0, 2, 4, 3]
        file.create_dataset("x1", data=[1.0, 2, 3, 5], chunks=(777,), maxshape=(None,))
    true, declared = (np.array([length, 8], "<u4").tobytes() for length in (777, 2**29))
    path.write_bytes(path.read_bytes().replace(true, declared))
    assert re.search("4 ?GB", estimate(path))


@pytest.mark.parametrize(("depth", "status", "words"), [(4, 0, "8 used"), (5, 2, "too deeply")])
def test_virtual_datasets_within_each_other(tmp_path, depth, status, words):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"], file["y"] = np.arange(8) % 2, np.sin(np.arange(8))
        inner = file.create_dataset("inner/0", data=np.arange(8.0))
        for name in [*(f"inner/{k}" for k in range(1, depth)), "x1"]:
            layout = h5py.VirtualLayout((8,), "f8")
            layout[:] = h5py.VirtualSource(inner)
            inner = file.create_virtual_dataset(name, layout)
    assert words in estimate(tmp_path / "a.h5", status=status)
