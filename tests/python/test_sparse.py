"""Sparse blocks against the same numbers held dense, and against NumPy."""

import h5py
import numpy as np
import pandas as pd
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


def test_a_narrow_block_is_the_dense_table_even_in_its_hash(records):
    x = records["X"][:, :12]
    roles = {"treatment": "t", "outcome": "y,X3", "covariates": "X - X3", "cluster": "X8"}
    ours, dense = (
        paribus.estimate(records | {"X": each}, **roles, replicates=8).to_dict()
        for each in (sparse.csc_array(x), x)
    )
    assert (ours["estimates"], ours["input"]) == (dense["estimates"], dense["input"])


def test_missing_and_infinite_entries(records):
    x = records["X"].copy()
    x[[3, 4400], 50] = np.nan
    x[3, 60] = np.inf  # in a row that is dropped
    result = fit(records | {"X": sparse.csr_array(x)})
    assert result.estimates[0]["estimate"] == regress(records, x, kept=~np.isnan(x[:, 50]))
    by_arm = np.bincount(records["t"][[3, 4400]], minlength=2).tolist()
    assert result.to_dict()["rows"]["missing"] == [{"column": "X51", "rows": 2, "by_arm": by_arm}]
    with pytest.raises(paribus.BadInput, match="row 4: the column 'X61' is infinite"):
        fit(records | {"X": sparse.csr_array(x)}, missing="indicator")
    x[3, 60] = 0
    filled = regress(records, np.nan_to_num(x), np.isnan(x[:, 50]))
    assert found(records | {"X": sparse.coo_array(x)}, missing="indicator") == filled


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("indices", lambda a: np.r_[a[:-1], 9], "9 as element 6 of `indices`.* 0 to [23];"),
        ("indices", lambda a: np.r_[-1, a[1:]], "-1 as element 1 of `indices`"),
        ("indices", lambda a: a + 0.5, "0.5 as element 1 of `indices`"),
        ("indices", lambda a: a[1:], "5 elements in `indices` and 6 in `data`"),
        ("indptr", lambda a: a[1:], "elements in `indptr`, where its shape"),
        ("indptr", lambda a: np.r_[1, a[1:]], "1 as element 1 of `indptr`"),
        ("indptr", lambda a: np.r_[0, 6, a[2:]], "as element 3 of `indptr`"),
        ("indptr", lambda a: np.r_[a[:-1], 7], "7 as element . of `indptr`"),
        ("data", lambda a: a.astype("S"), "`data` is missing, or is not a vector of numbers"),
        ("shape", lambda a: [4, 2_000_000], "wider than the limit"),
        ("shape", lambda a: [4, -3], "two whole numbers in its attribute `shape`"),
        ("shape", lambda a: [5, 3], "has length 5, but other columns have 4 rows"),
    ],
)
def test_a_faulty_block_is_refused_only_if_it_is_used(tmp_path, layout, part, change, message):
    x = layout([[1, 0, 0], [2, 3, 0], [0, 4, 5], [0, 0, 6]])
    path = save(tmp_path / "a.h5", {"t": [0, 1, 0, 1], "y": [1, 2, 3, 8], "X": x})
    with h5py.File(path, "r+") as file:
        holder = file["X"].attrs if part == "shape" else file["X"]
        holder[part] = change(np.array(holder.pop(part)))
    with pytest.raises(paribus.BadInput, match=message):
        fit(path, "X" if part == "shape" else "X1")
    assert found(path, ". - X") == approx(3)


def test_what_a_penalty_allows_and_spares(records):
    wide = records | {"X": sparse.csr_array((ROWS, 20_000))}
    for options, message in [
        ({}, "over 10000 columns.*--penalty"),
        ({"unpenalised": "X1"}, "does nothing without a penalty"),
        ({"penalty": 0.1, "unpenalised": "X1 + age"}, "has age, which is not a term of any model"),
    ]:
        with pytest.raises(paribus.BadInput, match=message):
            fit(wide, **options)


def test_a_penalised_fit_is_the_dense_one_and_keeps_what_is_spared(records):
    options = {"penalty": 0.5, "unpenalised": "X31 + rare"}
    ours, dense = (
        fit(records | {"X": each}, ".", **options).to_dict()["outcomes"][0]["models"][-1]
        for each in (sparse.csr_array(records["X"] / 3), records["X"] / 3)
    )
    assert {"t", "X31", "rare"} <= set(ours["terms"]) and len(ours["terms"]) < WIDTH / 4
    assert (ours["terms"], ours["coefficients"]) == (dense["terms"], approx(dense["coefficients"]))


class AnnData:
    """As much of one as is read."""

    obs = var_names = X = None
    isbacked = False


def test_anndata_and_names(records, tmp_path):
    names = [f"code {j}" for j in range(9)]
    x = sparse.csr_matrix(records["X"][:, :9] > 0)
    held = AnnData()
    held.obs, held.var_names, held.X = pd.DataFrame({k: records[k] for k in "ty"}), names, x
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        put(file, "X", x)
        file["var/_index"], file["obs/_index"] = names, [f"p{i}" for i in range(ROWS)]
        file["obs/t"], file["obs/y"], file["uns/setting"] = records["t"], records["y"], [1, 2]
        for frame in ("obs", "var"):
            file[frame].attrs.update({"encoding-type": "dataframe", "_index": "_index"})
    paribus.convert(held, tmp_path / "a.h5")
    frame = pd.DataFrame(x.toarray() * 1, columns=names).astype(pd.SparseDtype(int, 0))
    for data in (held, tmp_path / "a.h5ad", tmp_path / "a.h5", {**held.obs, "X": frame}):
        assert found(data, ". - `code 0`") == regress(records, x.toarray()[:, 1:])
        assert f"9 columns (code 0 to code 8), with {x.nnz} non-zeros" in paribus.inspect(data)


def save_categorical(path, cohort, codes, categories):
    with h5py.File(path, "w") as file:
        file["t"], file["y"] = cohort["t"], cohort["y"]
        file["dose/codes"], file["dose/categories"] = codes, categories
        file["dose"].attrs["encoding-type"] = "categorical"
    return path


@pytest.mark.parametrize("categories", [[0.1, 2.0, 1e30], np.float32([0.1, 2, 3]), [False, True]])
def test_anndata_categories_are_the_levels_that_they_are_in_memory(cohort, tmp_path, categories):
    codes = np.arange(len(cohort["t"]), dtype=np.int8) % (len(categories) + 1) - 1
    held = cohort | {"dose": pd.Categorical.from_codes(codes, categories)}
    path = save_categorical(tmp_path / "a.h5", cohort, codes, categories)
    stored, expected = (fit(data, "dose", missing="drop").to_dict() for data in (path, held))
    assert (stored["estimates"], stored["balance"]) == (expected["estimates"], expected["balance"])


def test_codes_are_not_read_without_their_categories(cohort, tmp_path):
    with pytest.raises(paribus.BadInput, match="categories that cannot be read"):
        fit(save_categorical(tmp_path / "a.h5", cohort, cohort["t"], [1j, 2j]), "dose")


def test_anndata_keeps_a_column_that_is_named_as_its_matrix(records):
    held = AnnData()
    held.obs = pd.DataFrame({"t": records["t"], "y": records["y"], "X": records["age"]})
    held.var_names, held.X = ["a", "b"], sparse.csr_matrix(records["X"][:, :2])
    assert found(held, ".") == regress(records, records["age"], records["X"][:, :2])


def load(path, name="X"):
    with h5py.File(path) as file:
        group = file[name]
        parts = tuple(group[part][:] for part in ("data", "indices", "indptr"))
        matrix = sparse.csr_matrix(parts, shape=group.attrs["shape"])
        assert matrix.has_canonical_format and file.attrs["paribus_format"] == 3
        return matrix, list(group["columns"].asstr()) if "columns" in group else None


def test_columns_are_turned_into_rows_in_little_memory(tmp_path):
    x = sparse.random(40_000, 300, 0.02, "csc", random_state=np.random.default_rng(1))
    paribus.convert(save(tmp_path / "a.h5", {"X": x}), tmp_path / "b.h5", memory="6M")
    assert (load(tmp_path / "b.h5")[0] != x).nnz == 0


def test_a_simulated_cohort_is_confounded_and_has_its_effect(tmp_path):
    shape = {"kind": "sparse", "rows": 40_000, "columns": 90, "non_zeros": 12}
    effect = paribus.simulate(tmp_path / "a.h5", **shape, threads=1)
    paribus.simulate(tmp_path / "b.h5", **shape, threads=2)
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()
    x = load(tmp_path / "a.h5")[0]
    assert x.nnz / 40_000 == approx(12, rel=0.05)
    assert np.corrcoef(x[:, :2].toarray().T)[0, 1] > 0.95  # a parent and its child
    options = {"estimator": "crude,gformula", "outcome_model": "per-arm"}
    crude, adjusted = (
        abs(each["estimate"] - effect) / each["se_sandwich"]
        for each in fit(tmp_path / "a.h5", "X + age + sex", **options).estimates
        if each["scale"] == "difference"
    )
    assert adjusted < 3 < crude


# ---- Long tables ----


def convert_long(folder, patients, entries, names=None, **options):
    for name, text in (("patients", patients), ("long", entries), ("names", names)):
        (folder / f"{name}.csv").write_text(text or "")
    options |= {"long_table": folder / "long.csv", "long_names": names and folder / "names.csv"}
    paribus.convert(folder / "patients.csv", folder / "out.h5", **options)
    return load(folder / "out.h5", options.get("block", "X"))


def test_a_long_table_in_any_order_with_64_bit_ids(records, tmp_path):
    random = np.random.default_rng(2)
    x = sparse.coo_array(records["X"] / 3 + (np.arange(WIDTH) == 7))
    row_ids, ids = 2**62 + random.permutation(ROWS), 2**63 - 300 + np.arange(WIDTH)
    table = {"COVARIATE_ID": ids[x.col], "covariateValue": x.data, "rowId": row_ids[x.row]}
    matrix, names = convert_long(
        tmp_path,
        pd.DataFrame({"person": row_ids, "t": records["t"]}).to_csv(index=False),
        pd.DataFrame(table).sample(frac=1, random_state=1).to_csv(index=False),
        f'covariateId,covariateName\n5,unused\n{ids[1]},"gout, acute"\n',
        row_id="person",
        block="codes",
    )
    assert (matrix != x).nnz == 0
    assert names[:3] == [f"codes_{ids[0]}", f"gout, acute ({ids[1]})", f"codes_{ids[2]}"]


def test_a_long_table_with_text_ids_and_gaps(tmp_path):
    entries = "rowId,code,n\nb,I10,2\nb,E11,NA\n7,I10,300\n"
    with pytest.warns(paribus.Notice, match="nothing for 1 of the 3 patients"):
        matrix, names = convert_long(tmp_path, "rowId,t\n7,0\na,1\nb,1\n", entries)
    np.testing.assert_array_equal(matrix.toarray(), [[0, 300], [0, 0], [np.nan, 2]])
    assert names == ["X_E11", "X_I10"]


HEADER = "rowId,covariateId,covariateValue\n"


@pytest.mark.parametrize(
    "codes",
    [
        ["0093", "93", "401"],
        ["008.45", "0093", "093.0", "250", "250.0", "250.00", "401.1", "401.10", "8.45", "93"],
        ["250.0", "250.00", *(f"4{k}.1" for k in range(10, 40)), "E849.0", "V58.61"],
    ],
)
def test_codes_that_look_like_numbers_keep_their_spelling(tmp_path, codes):
    entries = HEADER + "".join(f"1,{code},{k + 1}\n" for k, code in enumerate(codes))
    labels = "covariateId,covariateName\n" + "".join(f"{code},n{code}\n" for code in codes[::-1])
    matrix, names = convert_long(tmp_path, "rowId\n1\n", entries)
    assert names == [f"X_{code}" for code in codes]
    assert matrix.data.tolist() == list(range(1, len(codes) + 1))
    _, names = convert_long(tmp_path, "rowId\n1\n", entries, labels)
    assert names == [f"n{code} ({code})" for code in codes]


@pytest.mark.parametrize(
    ("codes", "named", "expected"),
    [
        ("250.00 401.1", "250.0 401.1", "X_250.00, n401.1 (401.1)"),
        ("250.0 250.00 401.1", "250.00 250.0", "n250.0 (250.0), n250.00 (250.00), X_401.1"),
        ("250.0 401.0", "250.00 250.0 401.0 401.1", "n250.0 (250), n401.0 (401)"),
        ("1002.0 2003.5", "1002 2003.5", "n1002 (1002.0), n2003.5 (2003.5)"),
        ("5 6", "5 6 7 other", "n5 (5), n6 (6)"),
        ("250.0 401.1", "250 250.0", "n250.0 (250.0), X_401.1"),
    ],
)
def test_a_code_takes_the_name_that_is_spelt_most_alike(tmp_path, codes, named, expected):
    entries = HEADER + "".join(f"1,{code},1\n" for code in codes.split())
    labels = "covariateId,covariateName\n" + "".join(f"{code},n{code}\n" for code in named.split())
    assert convert_long(tmp_path, "rowId\n1\n", entries, labels)[1] == expected.split(", ")


@pytest.mark.parametrize(
    ("patients", "entries", "message"),
    [
        ("rowId\n1\n2\n", HEADER + "2,5,1\n1,5,1\n2,5,0\n", "covariate 5 twice .* at line 3 of"),
        ("rowId\n1\n2\n", HEADER + "2,5,1\n3,5,1\n4,5,1\n", "2 of its 3 rows, first at line 3"),
        ("rowId\n1\n2\n1\n", HEADER + "2,5,1\n", "line 2 and line 4 have the same id"),
        ("rowId\n1\n2\n", HEADER + "2,5,1\n1,,1\n", "line 3: the id in 'covariateId' is missing"),
        ("rowId\n1\n2\n", HEADER + "2,5,1\n1,6,1\n1,NULL,1\n", "'NULL' at line 4, among numbers"),
        ("rowId\n1\n2\n", HEADER + "2,5,1\n1,6,1\n1,1OO2,1\n", "'1OO2' at line 4, among numbers"),
        ("id\n1\n2\n", HEADER + "2,5,1\n", "no single column 'rowId'.*--row-id"),
        ("rowId,X\n1,1\n", HEADER + "1,5,1\n", "'X' already.*--block"),
        ("rowId\n1\n2\n", "code,patient,n\n2,1,1\n", "has no column 'rowId'"),
    ],
)
def test_a_faulty_long_table_leaves_no_file(tmp_path, patients, entries, message):
    with pytest.raises(paribus.BadInput, match=message):
        convert_long(tmp_path, patients, entries)
    assert len(list(tmp_path.iterdir())) == 3


# ---- Reports ----


def test_balance_covers_every_column_and_the_page_stays_short():
    random = np.random.default_rng(4)
    rows, width = 600, 11_000
    x = sparse.random(rows, width, 0.001, "lil", random_state=random)
    t = random.integers(2, size=rows)
    x[:, -1] = (random.random((rows, 1)) < 0.2 + 0.4 * t[:, None]) * 1.0
    stem = "condition_era group during day -365 through 0 days relative to index: "
    held = AnnData()
    held.obs, held.X = pd.DataFrame({"t": t}), x.tocsr().sign()
    held.var_names = [f"{stem}disorder of the kind numbered {j}" for j in range(width)]
    result = paribus.diagnose(held, treatment="t", covariates="X", penalty=0.1)
    shares = np.array([np.ravel(held.X[t == arm].mean(axis=0)) for arm in (0, 1)])
    spread = np.sqrt((shares * (1 - shares)).mean(axis=0))
    expected = (shares[1] - shares[0]) / np.where(spread > 0, spread, 1)
    assert [each["smd_before"] for each in result.balance] == approx(expected)
    text, page = str(result), result.to_html()
    assert len(text) < 10_000 and len(page) < 200_000
    assert " ".join(text.split()).count("numbered 10999") == 2  # in the verdict and in the table
    assert "numbered 10999" in page and f"{round(shares[1, -1] * t.sum())} (" not in page
    assert "10999`" not in text + page
    assert "zeroes every column" in str(
        paribus.diagnose(held, treatment="t", covariates="X", penalty=1)
    )
