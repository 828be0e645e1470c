"""The manual: its examples run and print what it shows, and its links and options exist.

A page's blocks run in order, in one folder. A shell block runs unless it installs, builds or times
something. A JSON block is study.json, and a C block example.c. A text block shows lines of what the
block before it printed.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paribus

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["PARIBUS_BUILD"]).resolve()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
NOT_RUN = re.compile(r"\b(scripts/|bench/|pip |cmake |pkg-config |mpirun )")
DECIMAL = re.compile(r"(-?\d+\.\d+)")


def write_cohorts():
    """The files that the examples suppose, and their variables in Python."""
    random = np.random.default_rng(1)
    rows = 300

    def flags(*shape):
        return random.binomial(1, 0.4, (rows, *shape))

    patients = {"t": flags(), "y": random.normal(size=rows), "statin": flags(), "death": flags()}
    patients |= {"age": random.uniform(40, 80, rows), "sex": flags()}
    frame = pd.DataFrame(patients).assign(
        drug=random.choice(["new", "old"], rows),
        stage=random.integers(1, 4, rows),
        days=random.uniform(0, 4000, rows),
        bmi=random.normal(28, 4, rows),
        income=random.lognormal(size=rows),
        cost=random.lognormal(size=rows),
    )
    frame.to_csv("cohort.csv", index=False)
    blocks = {"stroke": flags(), "diagnoses": flags(3), "X": flags(3), "N": flags(6)}
    paribus.convert(patients | blocks, "cohort.h5")
    Path("population.csv").write_text("rowId,t\n1,0\n2,1\n")
    Path("covariates.csv").write_text("rowId,covariateId,covariateValue\n2,7,1\n")
    Path("covariateRef.csv").write_text("covariateId,covariateName\n7,Gout\n")
    variables = {"paribus": paribus, "h5py": h5py, "cohort": frame, "new_patients": frame[:5]}
    return variables | {"x": sparse.csr_array(flags(2)), "names": ["gout", "asthma"]}


def rounds_to(number, shown, slack=0.5):
    return abs(float(number) - float(shown)) <= slack * 10.0 ** -len(shown.split(".")[1])


def same_line(printed, shown):
    """Replicates are in float, so another processor may change a decimal's last digit."""
    printed, shown = (DECIMAL.split(" ".join(line.split())) for line in (printed, shown))
    return printed[::2] == shown[::2] and all(
        rounds_to(*pair, slack=2.5) for pair in zip(printed[1::2], shown[1::2], strict=True)
    )


def shell(script):
    return subprocess.check_output(["bash", "-euo", "pipefail", "-c", script], text=True)


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    Path("build").symlink_to(BUILD)
    for name in ("examples", "include"):
        Path(name).symlink_to(ROOT / name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_is_shown(page, capsys):
    variables = write_cohorts()
    printed = None
    for language, code in BLOCK.findall(page.read_text()):
        if language == "text" and printed is not None:
            lines = iter(printed.splitlines())
            for shown in filter(None, code.splitlines()):
                assert any(same_line(line, shown) for line in lines), f"{shown}\nin\n{printed}"
        elif language == "sh":
            printed = None if NOT_RUN.search(code) else shell(code)
        elif language == "python":
            exec(code, variables)
            printed = capsys.readouterr().out
        elif language in ("json", "c"):
            Path({"json": "study.json", "c": "example.c"}[language]).write_text(code)


def test_the_tutorial_quotes_its_own_outputs():
    text = (ROOT / "docs/tutorial.md").read_text()
    outputs = "".join(code for language, code in BLOCK.findall(text) if language == "text")
    quoted = DECIMAL.findall(re.sub("`.*?`", "", BLOCK.sub("", text)))
    assert quoted
    for number in quoted:
        assert any(rounds_to(output, number) for output in DECIMAL.findall(outputs)), number


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
    for page in PAGES[1:]:
        assert f"(docs/{page.name})" in PAGES[0].read_text()


def test_the_reference_has_the_options_that_the_program_has():
    commands = re.findall(r"^  ([a-z]+) .*  ", shell("paribus --help"), re.M)
    helps = "".join(shell(f"paribus {command} --help") for command in commands)
    offered = set(re.findall(r"^  (--[a-z-]+)", helps, re.M))
    described = set(re.findall(r"`(--[a-z-]+)", (ROOT / "docs/reference.md").read_text()))
    assert described - {"--name"} == offered
    assert not re.search(r"^  --[a-z-]+ [A-Z]+[a-z]", helps, re.M), "a value runs into its help"


def keys_of(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_of, value.values()))
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


def test_the_reference_has_the_keys_of_the_json():
    write_cohorts()
    common = "cohort.h5 --treatment t --outcome death --covariates X --replicates 40 --json -"
    variants = ["cate", "estimate --penalty 0.01 --negative-controls N --by sex"]
    variants.append("estimate --time age --horizon 60")
    reference = (ROOT / "docs/reference.md").read_text()
    described = set(re.findall(r"[`.](\w+\*?)(?=[`\[])", reference))
    for variant in variants:
        result = json.loads(shell(f"paribus {variant} {common}"))
        keys = keys_of(result | {"settings": None, "spec": None})
        keys = {re.sub("_(before|after)$", "_*", key) for key in keys if not key.isdigit()}
        assert keys - described == set()
