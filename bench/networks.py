"""Times tarnet beside the same network in PyTorch, and cfr as the rows grow.

python bench/networks.py torch --threads 2
python bench/networks.py growth --threads 2
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np

COLUMNS = 25
FOLDS = 2  # so each fit has half the rows


def make_cohort(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    x = random.standard_normal((rows, COLUMNS), np.float32)
    t = random.logistic(size=rows) < 0.5 * x[:, 0] ** 2 + 0.5 * x[:, 1] - 1
    y = x[:, 0] ** 2 + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + t * (1 + np.tanh(x[:, 4]))
    return {"X": x, "t": t.astype(np.int8), "y": y + random.normal(size=rows)}


def run_paribus(options: argparse.Namespace, learner: str, rows: int) -> dict[str, float]:
    """The whole command's time over its fits, and their mean number of steps."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "cohort.h5"))
        with h5py.File(path, "w") as file:
            # With the scores given, the outcome's network is the only one.
            file.update(make_cohort(FOLDS * rows), score=np.full(FOLDS * rows, 0.5))
        flags = f"--treatment t --outcome y --covariates X --learner {learner} --folds {FOLDS}"
        flags += f" --propensity score --threads {options.threads} --device cpu --json -"
        began, before = time.perf_counter(), os.times()
        command = [options.program, "estimate", path, *flags.split()]
        output = subprocess.run(command, capture_output=True, check=True).stdout
        seconds, processor = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    model = json.loads(output)["learning"][0]["outcome_model"]
    times = {"seconds": seconds / FOLDS, "processor": processor / FOLDS}
    return times | {"steps": model["fit"]["steps"]}


def run_torch(threads: int, rows: int, steps: int) -> dict[str, float]:
    """Only the steps are timed, with no held-out rows, no running average and one penalty."""
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    width = 32 if rows < 20_000 else 64
    batch = 64 if rows < 4000 else 128 * (1 if rows < 20_000 else math.isqrt(rows // 5000))
    cohort = {name: torch.tensor(values).float() for name, values in make_cohort(rows).items()}
    x = torch.cat([cohort["X"], 2 * torch.sqrt(2 + cohort["X"] ** 2)], dim=1)
    x, treated, y = x - x.mean(0), cohort["t"] > 0, cohort["y"] / cohort["y"].std()
    shared = nn.Sequential(
        nn.Linear(x.shape[1], width), nn.ELU(), nn.Linear(width, width), nn.ELU()
    )
    heads = [
        nn.Sequential(nn.Linear(width, width // 2), nn.ELU(), nn.Linear(width // 2, 1))
        for _ in range(2)
    ]
    parameters = nn.ModuleList([shared, *heads]).parameters()
    adam = torch.optim.Adam(parameters, 0.01, weight_decay=0.1 / math.sqrt(rows), fused=True)

    def step() -> None:
        chosen = torch.randint(rows, (batch,))
        representation = shared(x[chosen])
        means = [head(representation)[:, 0] for head in heads]
        loss = nn.functional.mse_loss(torch.where(treated[chosen], means[1], means[0]), y[chosen])
        adam.zero_grad()
        torch.autograd.backward(loss)
        adam.step()

    for _ in range(50):
        step()
    began, before = time.perf_counter(), time.process_time()
    for _ in range(steps):
        step()
    return {"seconds": time.perf_counter() - began, "processor": time.process_time() - before}


def show(label: str, rows: int, run: dict[str, float], base: dict[str, float]) -> None:
    line = f"{label:8}{rows:10,} rows{run['steps']:8.0f} steps"
    for key, unit in (("seconds", "s"), ("processor", "s of CPU")):
        line += f"{run[key]:8.2f} {unit} ({run[key] / base[key]:4.1f}x)"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["torch", "growth"])
    parser.add_argument("--rows", type=int, nargs="+", help="in each fit")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--program", default="build/paribus")
    options = parser.parse_args()
    if options.what == "torch":
        for rows in options.rows or [1000, 100_000]:
            ours = run_paribus(options, "tarnet", rows)
            show("tarnet", rows, ours, ours)
            theirs = run_torch(options.threads, rows, round(ours["steps"]))
            show("PyTorch", rows, ours | theirs, ours)
        return
    runs = []
    for rows in options.rows or [100_000, 1_000_000]:
        runs.append(run_paribus(options, "cfr", rows))
        show("cfr", rows, runs[-1], runs[0])


if __name__ == "__main__":
    main()
