"""Dependencies point one way: a folder includes only what its CMakeLists.txt says it USES."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "host", ROOT / "kernels"]


def part_of(path):
    top, folder, *_ = Path(path).parts
    return folder if top == "host" or folder in ("cpu", "cuda") else "base"


def reach_of_parts():
    """What each part may include. Raises CycleError if USES go round in a circle."""
    # These two are no static libraries. The program takes only inline functions from host/text.
    uses = {"cuda": ["base"], "cli": ["text"]}
    for folder in FOLDERS:
        for path in folder.rglob("CMakeLists.txt"):
            for name, arguments in re.findall(r"paribus_part\((\w+)([^)]*)\)", path.read_text()):
                uses[name] = re.findall(r"\bpb_(\w+)", arguments.partition("USES")[2])
    reach = {}
    for part in TopologicalSorter(uses).static_order():
        reach[part] = {part}.union(*(reach[used] for used in uses[part]))
    return reach


def test_no_file_includes_what_its_folder_does_not_use():
    reach = reach_of_parts()
    sources = [
        path.relative_to(ROOT)
        for folder in FOLDERS
        for path in folder.rglob("*")
        if path.suffix in (".c", ".h", ".cu", ".cuh")
    ]
    strays = [
        f"{source} includes {header}"
        for source in sources
        for header in re.findall(r'#include "((?:host|kernels)/.+)"', (ROOT / source).read_text())
        if part_of(header) not in reach[part_of(source)]
    ]
    assert sources
    assert not strays
