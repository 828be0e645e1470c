"""The error of each learner's effects for individuals, on the IHDP benchmark (Hill 2011).

python bench/ihdp.py FOLDER [--learners forest,gp] [--program build/paribus]

Each CSV file in the folder has the columns t, y, mu0, mu1, x1 to x25 and test. The program learns
from the rows with test = 0, with its defaults, and predicts the others from their covariates alone.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

COVARIATES = [f"x{index}" for index in range(1, 26)]


def write(path: Path, rows: np.ndarray, names: list[str]) -> None:
    cells = np.column_stack([rows[name] for name in names])
    np.savetxt(path, cells, "%.10g", ",", header=",".join(names), comments="")


def error_of(program: list[str], learner: str, source: Path, folder: Path) -> float:
    """The root mean squared error of the effect, over the held-out rows."""
    rows = np.genfromtxt(source, delimiter=",", names=True)
    held = rows[rows["test"] == 1]
    write(folder / "training.csv", rows[rows["test"] == 0], ["t", "y", *COVARIATES])
    write(folder / "held.csv", held, COVARIATES)
    command: list[str | Path] = [
        *program,
        folder / "training.csv",
        "--treatment",
        "t",
        "--outcome",
        "y",
    ]
    command += ["--covariates", ".", "--learner", learner, "--predict", folder / "held.csv"]
    run = subprocess.run(
        [*command, "--output", folder / "cate.csv"], capture_output=True, text=True
    )
    if run.returncode:
        raise SystemExit(f"{learner} on {source.name}: {run.stderr}")
    predicted = np.genfromtxt(folder / "cate.csv", delimiter=",", names=True)["cate"]
    return float(np.sqrt(np.mean((predicted - (held["mu1"] - held["mu0"])) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--learners", default="glm,forest,boosting,gp,tarnet,cfr")
    parser.add_argument("--program", default="build/paribus")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.csv"), key=lambda path: (len(path.name), path.name))
    if not files:
        parser.error(f"{options.folder} holds no CSV file")
    threads = ["--threads", str(options.threads)] if options.threads else []
    print(f"{'learner':10}{'mean':>6}{'median':>8}{'seconds':>9}  each file")
    with tempfile.TemporaryDirectory() as scratch:
        for learner in options.learners.split(","):
            began = time.perf_counter()
            program = [options.program, "cate", *threads]
            errors = [error_of(program, learner, file, Path(scratch)) for file in files]
            seconds = time.perf_counter() - began
            print(
                f"{learner:10}{np.mean(errors):6.2f}{np.median(errors):8.2f}{seconds:9.1f} ", end=""
            )
            print(*(f"{error:5.2f}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
