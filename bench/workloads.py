"""The benchmark's cohorts and commands."""

import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    kind: str = "dense"
    outcome: str = "y"
    replicates: int = 1000
    flags: str = ""
    variant: str = ""  # how the simulated file is rewritten
    peers: bool = True  # off where they would only repeat another workload's figures


WORKLOADS = {
    "dense": Workload(1_000_000, 50),
    "ehr": Workload(200_000, 200, "ehr"),
    "small": Workload(6000, 70),
    "outcomes-1": Workload(200_000, 50, peers=False),
    "outcomes-20": Workload(200_000, 50, outcome="Y", variant="outcomes", peers=False),
    "no-replicates": Workload(1_000_000, 50, replicates=0),
    "streamed": Workload(10_000_000, 50, flags="--memory 512M", peers=False),
    "gzip": Workload(10_000_000, 50, flags="--memory 512M", variant="gzip", peers=False),
    **{
        scheme: Workload(1_000_000, 50, flags=f"--resample {scheme}", peers=False)
        for scheme in ("exponential", "poisson", "multinomial")
    },
    "narrow": Workload(1_000_000, 10),
    "wide": Workload(100_000, 1000),
    "few-treated": Workload(1_000_000, 50, variant="few-treated"),
    "few-replicates": Workload(1_000_000, 50, replicates=100),
    "many-replicates": Workload(100_000, 50, replicates=20_000),
    "continuous": Workload(1_000_000, 50, outcome="y_continuous"),
    "gpu": Workload(10_000_000, 100),
}


def rewrite(source: Path, target: Path, variant: str) -> None:
    import h5py  # GPU nodes may lack it, and their workload does not come here

    random = np.random.default_rng(1)
    with h5py.File(source) as old, h5py.File(target, "w") as new:
        data = {name: old[name][:] for name in ("X", "t", "y")}
        rows = len(data["t"])
        if variant == "few-treated":
            data["t"][random.random(rows) > 0.02 / data["t"].mean()] = 0
        if variant == "outcomes":
            predictor = data["X"][:, :20] + 0.3 * data["t"][:, None] - 1
            data["Y"] = (random.logistic(size=predictor.shape) < predictor).astype(np.int8)
        for name, values in data.items():
            chunked = {"chunks": (4096, *values.shape[1:]), "compression": "gzip"}
            new.create_dataset(name, data=values, **(chunked if variant == "gzip" else {}))


def make_cohort(program: str, workload: Workload, folder: Path) -> Path:
    path = folder / "cohort.h5"
    flags = f"--rows {workload.rows} --columns {workload.columns} --kind {workload.kind}"
    subprocess.run([program, "simulate", path, *flags.split()], check=True, capture_output=True)
    if not workload.variant:
        return path
    # In a process of its own, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(rewrite, path, folder / "variant.h5", workload.variant).result()
    return folder / "variant.h5"
