"""Input past each documented limit is refused by name, in little memory and processor time."""

import gzip
import json
import os
import resource
import subprocess

import h5py
import numpy as np
import pytest

from paribus._library import PROGRAM

ROWS = 2400
ROLES = {"treatment": "t", "outcome": "y", "covariates": "x1", "replicates": 0}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def refusal(*words):
    """Running out of either cap would end with another status."""
    done = subprocess.run(
        [PROGRAM, *words, "--threads", "1", "--memory", "256M"],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    return " ".join(done.stderr.split())


def estimate(data, **options):
    """Through a spec, since a command line cannot hold the longest formulas."""
    spec = data.with_name("spec.json")
    spec.write_text(json.dumps(ROLES | options))
    return refusal("estimate", data, "--spec", spec)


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
        file["t"], file["y"] = np.arange(ROWS) % 2, random.normal(size=ROWS)
        for j in range(1, 41):
            file[f"x{j}"] = random.normal(size=ROWS)
        for levels in (11, 101, 1000, 1001):
            file[f"of{levels}"] = np.arange(ROWS) % levels
        file["other"] = np.arange(ROWS) // 3
        file["copies"] = np.full(ROWS, 2**24 + 1)
        sparse_block(file, "S", (ROWS, 10_001))
    return path


FORTY = "(" + " + ".join(f"x{j}" for j in range(1, 41)) + ")"
PAST = {
    "columns": ({"covariates": "S"}, "10000 columns"),
    "columns of products": ({"covariates": "factor(of1000):factor(other)"}, "10000 columns"),
    "terms": ({"covariates": FORTY + "^8"}, "too many terms"),
    "steps": ({"covariates": " + ".join([FORTY + "^2"] * 4000)}, "too many terms"),
    "degree": ({"covariates": ":".join(f"x{j}" for j in range(1, 10))}, "8 variables"),
    "levels": ({"covariates": "factor(of1001)"}, "1000"),
    "spline": ({"covariates": "ns(x1, 31)"}, "to 30"),
    "nesting": ({"covariates": "(" * 400_000 + "x1"}, "nested over 32"),
    "nesting in I": ({"covariates": "I(" + "-" * 400_000 + "x1)"}, "nested over 32"),
    "length": ({"covariates": "x1 + " * 210_000 + "x1"}, "1048576"),
    "arms": ({"treatment": "of11", "control": "0"}, "10"),
    "subgroups": ({"by": "of101"}, "100"),
    "frequency": ({"frequency": "copies"}, "16777216"),
    "replicates": ({"replicates": 10_000_001}, "10000000"),
}


@pytest.mark.parametrize("limit", PAST)
def test_an_analysis_past_a_limit(table, limit):
    options, words = PAST[limit]
    assert words in estimate(table, **options).replace(",", "")


def test_many_names_in_a_wide_table_are_found_without_a_search(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["t"], file["y"] = [0, 1, 0, 1], [1.0, 2, 4, 3]
        sparse_block(file, "S", (4, 300_000))
    terms = "+".join(f"S{j}" for j in range(1, 60_000))
    assert "too many terms" in estimate(tmp_path / "a.h5", covariates=terms)


def test_a_spec_nested_too_deep(table):
    spec = table.with_name("deep.json")
    spec.write_text('{"covariates": ' + "[" * 1_000_000)
    assert "depth" in refusal("estimate", table, "--spec", spec)


def test_a_csv_line_of_ten_gigabytes(tmp_path):
    path = tmp_path / "long.csv.gz"
    megabyte = gzip.compress(b"7" * (1 << 20))
    for start in (b"", b"t,y\n" + b"0,1\n" * 100_000 + b"1,"):
        path.write_bytes(gzip.compress(start) + megabyte * 10_000)
        assert "longer than the limit" in refusal("inspect", path)


def test_a_csv_with_too_many_columns(tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text(("a," * 1_000_000 + "a\n") + ("1," * 1_000_000 + "1\n"))
    assert "1,000,000 columns" in refusal("inspect", path)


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
