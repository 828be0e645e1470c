"""Sparse blocks against the same numbers held dense, and against NumPy."""

import h5py
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import paribus

ROWS, WIDTH = 4500, 270  # two blocks of rows, and too wide to be read as cells
ROLES = {"treatment": "t", "outcome": "y", "estimator": "gformula", "outcome_model": "pooled"}


@pytest.fixture(scope="module")
def records():
    random = np.random.default_rng(3)
    shares = np.where(np.arange(WIDTH) % 100 == 7, 0.5, 0.02)
    x = (random.random((ROWS, WIDTH)) < shares) * random.integers(1, 4, (ROWS, WIDTH)) * 1.0
    age, rare = random.normal(size=ROWS), (random.random(ROWS) < 0.1) * 1.0
    t = (random.logistic(size=ROWS) < x[:, :20].sum(axis=1) / 2 - 1) * 1
    y = t + age + rare + x @ random.normal(size=WIDTH) + random.normal(size=ROWS)
    return {"t": t, "y": y, "age": age, "rare": rare, "X": x}


def put(file, name, matrix, index=np.int32, kind=None, **storage):
    group = file.create_group(name)
    group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
    group.create_dataset("data", data=matrix.data.astype(kind or matrix.dtype), **storage)
    for part in ("indices", "indptr"):
        group.create_dataset(part, data=getattr(matrix, part).astype(index), **storage)
    return group


def save(path, columns, **storage):
    with h5py.File(path, "w") as file:
        for name, value in columns.items():
            if sparse.issparse(value):
                put(file, name, value, **storage)
            else:
                file[name] = value
    return path


def fit(data, covariates="X", **options):
    return paribus.estimate(data, **ROLES | {"replicates": 0} | options, covariates=covariates)


def found(*arguments, **options):
    return fit(*arguments, **options).estimates[0]["estimate"]


def regress(records, *columns, kept=slice(None)):
    design = np.column_stack([records["t"], np.ones(ROWS), *columns])[kept]
    return approx(np.linalg.solve(design.T @ design, design.T @ records["y"][kept])[0], rel=1e-7)


def untidy(matrix):
    """Each entry in two parts, with a stored zero, and each line backwards."""
    lines = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    order = np.argsort(np.tile(lines[::-1], 3), kind="stable")
    data = np.concatenate([matrix.data[::-1] - 1, np.ones(matrix.nnz), np.zeros(matrix.nnz)])
    indices = np.concatenate([matrix.indices[::-1]] * 2 + [np.zeros(matrix.nnz, int)])
    return type(matrix)((data[order], indices[order], 3 * matrix.indptr), shape=matrix.shape)


def test_every_storage_gives_one_estimate_and_one_hash(records, tmp_path):
    rows, columns = sparse.csr_matrix(records["X"]), sparse.csc_matrix(records["X"])
    ways = [
        (rows, {}),
        (rows.T, {"index": ">u8", "kind": "f2"}),
        (untidy(rows), {"compression": "gzip", "shuffle": True, "chunks": (1000,)}),
        (untidy(columns), {"index": "i8", "kind": "i1", "compression": "lzf", "chunks": (99,)}),
        (rows, {"fletcher32": True}),
    ]
    hashes = set()
    for matrix, storage in ways:
        result = fit(save(tmp_path / "a.h5", records | {"X": matrix}, **storage), ".")
        expected = regress(records, records["age"], records["rare"], records["X"])
        assert result.estimates[0]["estimate"] == expected
        hashes.add(result.to_dict()["input"]["hash"])
    assert len(hashes) == 1
    rows.indices[0] += 1
    moved = fit(save(tmp_path / "a.h5", records | {"X": rows}), ".")
    assert moved.to_dict()["input"]["hash"] not in hashes


@pytest.mark.parametrize(
    "terms",
    ["X + rare", "X200 + rare + X - X9 + age:X3 + I(X4 > 1)", ". - X + X5 + factor(X8)", "B + A"],
)
def test_formulas_give_what_the_dense_table_does(records, tmp_path, terms):
    blocks = {"X": records["X"]}
    if "A" in terms:
        blocks = {"A": records["X"][:, :260], "B": np.roll(records["X"], 1, axis=0)[:, :258]}
    plain = {name: records[name] for name in ("t", "y", "age", "rare")}
    held = {name: sparse.csr_matrix(block) for name, block in blocks.items()}
    ours, dense = (
        fit(save(tmp_path / "a.h5", plain | each), terms).to_dict() for each in (held, blocks)
    )
    for key in ("estimate", "se_sandwich"):
        assert ours["estimates"][0][key] == approx(dense["estimates"][0][key], rel=1e-9)
    for key in ("term", "smd_before"):
        assert [each[key] for each in ours["balance"]] == approx(
            [each[key] for each in dense["balance"]]
        )
