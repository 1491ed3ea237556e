"""Writes the compile commands for clang-tidy, and the arguments of each run of it.

usage: tidy_commands.py CLANG COMPILE_COMMANDS FOLDER

Parsing nd's common headers is most of the linter's time. A file gets the largest of them that it
includes anyway, precompiled, so one that lacks an include still fails. The files of a batch are
checked as one. Each by itself gets only the checks that a batch would blind or mislead. Those runs
are in the folder's file runs-alone, and all others in runs.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEARCHED = [ROOT / folder for folder in ("include", "src", "tests")]
LANGUAGE = ["-O1", "-fPIC"]

FLAGS = shlex.split(
    """--driver-mode=g++ --no-default-config -std=c++20 -DNDEBUG -fvisibility=hidden
    -fvisibility-inlines-hidden -fpch-instantiate-templates -Wshadow -Werror"""
)
STANDARD = shlex.split(
    """algorithm array atomic chrono cmath filesystem functional map memory mutex optional span
    string variant vector fmt/core.h"""
)

# The first of these that a file includes is its header.
COMMON = [
    ("gtest/gtest.h", "nd/nd.hpp"),
    ("gtest/gtest.h",),
    ("onnx/import/onnx_node.hpp",),
    ("primitive/apply.hpp",),
    ("primitive/primitives.hpp", "array/access.hpp"),
    ("primitive/primitives.hpp",),
    ("array/access.hpp", "nd/graph.hpp"),
    ("array/access.hpp",),
    ("nd/nd.hpp",),
    ("nd/graph.hpp",),
    ("backend/backend.hpp",),
    (),
]

ALONE = shlex.split(
    """clang-diagnostic-shadow clang-diagnostic-unused-* misc-unused-alias-decls
    misc-unused-using-decls modernize-deprecated-headers"""
)
CHECKS_ALONE = "--checks=-*," + ",".join(ALONE)
CHECKS_OF_BATCH = "--checks=-bugprone-suspicious-include,-" + ",-".join(ALONE)

Entries = dict[str, dict[str, str]]


@cache
def includes_of(file: Path) -> frozenset[str]:
    """As they are written, with those of nd's own headers among them."""
    names = set(re.findall(r'^#include [<"](.*)[>"]', file.read_text(), re.MULTILINE))
    found = (folder / name for name in tuple(names) for folder in (file.parent, *SEARCHED))
    names = names.union(*(includes_of(header) for header in found if header.is_file()))
    return frozenset(names | ({"gtest/gtest.h"} if "gmock/gmock.h" in names else set()))


def precompile(clang: str, target: Path, headers: tuple[str, ...]) -> None:
    names = [*STANDARD, *(name.replace("gtest/gtest", "gmock/gmock") for name in headers)]
    source = target.with_suffix(".hpp")
    source.write_text("".join(f"#include <{name}>\n" for name in names))
    flags = [*FLAGS, *LANGUAGE, *(f"-I{folder}" for folder in SEARCHED)]
    subprocess.run([clang, *flags, "-x", "c++-header", source, "-o", target], check=True)


def add_batches(entries: Entries, folder: Path) -> dict[str, list[str]]:
    """Writes each batch where it has the settings of its sources. Returns the sources of each."""
    batches: dict[str, list[str]] = {}
    for line in (ROOT / "cmake/batches.txt").read_text().splitlines()[1:]:
        home, *names = line.split()
        files = [file for name in names if (file := f"{ROOT / home / name}.cpp") in entries]
        if not files:
            continue
        batch = folder / home / f"batch_{len(batches)}.cpp"
        batch.parent.mkdir(parents=True, exist_ok=True)
        batch.write_text("".join(f'#include "{file}"\n' for file in files))
        for above in (Path(home), *Path(home).parents[:-1]):
            if (ROOT / above / ".clang-tidy").is_file():
                shutil.copy(ROOT / above / ".clang-tidy", folder / above)
        first = entries[files[0]]
        command = first["command"].replace(files[0], f"{batch} -Wno-shadow")
        entries[str(batch)] = first | {"file": str(batch), "command": command}
        batches[str(batch)] = files
    return batches


def main(clang: str, database: Path, folder: Path) -> None:
    # The GPU's kernels are checked as the simulator compiles them, and not as nvcc does.
    entries = {
        e["file"]: e for e in json.loads(database.read_text()) if " -x cu " not in e["command"]
    }
    sources = [
        name
        for name in entries
        if re.search(r"\.(c|cpp|cu)$", name) and "/site-packages/" not in name
    ]
    batches = add_batches(entries, folder)
    headers = {}
    for name, entry in entries.items():
        if "-fopenmp" not in entry["command"] and Path(name).is_file() and not name.endswith(".c"):
            common = next(each for each in COMMON if includes_of(Path(name)).issuperset(each))
            headers[common] = folder / f"{COMMON.index(common)}.pch"
            entry["command"] += " " + shlex.join([*LANGUAGE, "-include-pch", str(headers[common])])
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(lambda common: precompile(clang, headers[common], common), headers))
    (folder / "compile_commands.json").write_text(json.dumps(list(entries.values())))

    batched = {file for files in batches.values() for file in files}
    runs = [[CHECKS_OF_BATCH, name] for name in batches]
    runs += [[name] for name in sources if name not in batched]
    alone = [[CHECKS_ALONE, name] for name in sources if name in batched]
    for file, lines in ("runs", runs), ("runs-alone", alone):
        (folder / file).write_text("".join(f"{shlex.join(line)}\n" for line in lines))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
