"""Times the reading of a sparse block in each layout, and its conversion from a long table.

PARIBUS_BUILD=build PYTHONPATH=python python bench/sparse_reading.py --rows 300000
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from paribus._library import PROGRAM
from reading import timed

LAYOUTS = {"CSC": ("csc", None), "CSR with gzip": ("csr", "gzip")}


def write_layouts(folder: Path, long_rows: int) -> None:
    """The simulated block in other layouts, and its first rows as a shuffled long table."""
    import h5py
    import numpy as np
    import pyarrow.csv
    from scipy import sparse

    parts = ("data", "indices", "indptr")
    with h5py.File(folder / "CSR.h5") as file:
        x = sparse.csr_array(tuple(file["X"][part][:] for part in parts), file["X"].attrs["shape"])
    for name, (layout, compression) in LAYOUTS.items():
        matrix = x.asformat(layout)
        with h5py.File(folder / f"{name}.h5", "w") as file:
            group = file.create_group("X")
            group.attrs.update({"encoding-type": f"{layout}_matrix", "shape": x.shape})
            for part in parts:
                group.create_dataset(part, data=getattr(matrix, part), compression=compression)
    entries = x[:long_rows].tocoo()
    order = np.random.default_rng(1).permutation(entries.nnz)
    table = {
        "rowId": entries.row[order],
        "covariateId": entries.col[order] * np.int64(1000) + 210,
        "covariateValue": entries.data[order],
    }
    pyarrow.csv.write_csv(pyarrow.table(table), folder / "long.csv")
    pyarrow.csv.write_csv(pyarrow.table({"rowId": range(entries.shape[0])}), folder / "people.csv")


def main(options: argparse.Namespace, folder: Path) -> None:
    def program(label: str, command: str, file: str, *more: object) -> None:
        words = [PROGRAM, command, folder / file, *more, "--threads", options.threads]
        timed(label, [*map(str, words)])

    shape = f"--rows {options.rows} --columns {options.columns} --non-zeros {options.non_zeros}"
    program("simulate", "simulate", "CSR.h5", "--kind", "sparse", *shape.split())
    # In another process, since a child's peak memory starts from its parent's.
    writer = multiprocessing.Process(target=write_layouts, args=(folder, options.long_rows))
    writer.start()
    writer.join()
    for name in ("CSR", *LAYOUTS):
        program(f"inspect {name}", "inspect", f"{name}.h5")
    program("convert CSC", "convert", "CSC.h5", folder / "out.h5")
    long_table = ("--long-table", folder / "long.csv")
    program("convert a long table", "convert", "people.csv", folder / "out.h5", *long_table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--columns", type=int, default=90_000)
    parser.add_argument("--non-zeros", type=int, default=500)
    parser.add_argument("--long-rows", type=int, default=30_000, help="patients in the long table")
    parser.add_argument("--threads", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
