"""Writes batches.txt, the sources that are compiled together. Run it after adding many files.

In a batch, a file sees the private names of those before it. So it joins one only if it uses none
of those names, and if its own private names are in none of the headers that the others bring.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Beyond this, a batch saves little more, and an edit to one of its files costs too much.
MOST_LINES = 2000

# The tests of these have subfolders, as their sources do. The planner's are a program of their own.
NESTED = ("cpu", "workspace")

# The files of each pattern belong to one target, and have the same flags.
PATTERNS = [
    *(
        f"src/{layer}/**/*.cpp"
        for layer in sorted(path.name for path in (ROOT / "src").iterdir())
        if layer != "cuda"
    ),
    "src/cuda/driver/*.cpp",
    "src/cuda/kernels/*.cpp",
    "tools/nd/*.cpp",
    "python/src/*.cpp",
    *(
        f"tests/{path.name}/{'**/' if path.name in NESTED else ''}*.cpp"
        for path in sorted((ROOT / "tests").iterdir())
        if path.name not in ("support", "packaging")
    ),
    "tests/device/simulator/*.cpp",
]

# Highway includes such a file once for each SIMD target, and the simulator's fibers have own flags.
ALONE = re.compile(r"hwy/foreach_target\.h|boost/context/")

COMMENT_OR_TEXT = re.compile(r'//.*|/\*[\s\S]*?\*/|R"\([\s\S]*?\)"|"(?:\\.|[^"\\\n])*"')
PRIVATE = re.compile(r"^namespace \{\n(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(
    r"^(?!namespace|using namespace|TEST|INSTANTIATE|RC_GTEST)(?=[\w\[])"
    r".*?(\w+)(?: final)?(?:[({;\[]| [={:])",
    re.MULTILINE,
)
ENUMERATORS = re.compile(r"^enum (?!class)[^{]*\{([^}]*)\}", re.MULTILINE)


def declared_in(text: str) -> set[str]:
    """The names at namespace scope, which clang-format leaves without indentation."""
    code = re.sub(
        r"^template <.*>$|^using ::.*", "", COMMENT_OR_TEXT.sub("", text), flags=re.MULTILINE
    )
    return set(DECLARED.findall(code)) | set(
        re.findall(r"\w+", " ".join(ENUMERATORS.findall(code)))
    )


@cache
def declared_by(header: Path) -> set[str]:
    return declared_in(header.read_text())


@cache
def headers_of(path: Path) -> frozenset[Path]:
    folders = (
        path.parent,
        ROOT / "src",
        ROOT / "include",
        ROOT / "tests",
        ROOT / "src/cuda/driver",
    )
    names = re.findall(r'^#include [<"](.*\.hpp)[>"]', path.read_text(), re.MULTILINE)
    direct = {folder / name for name in names for folder in folders if (folder / name).is_file()}
    return frozenset(direct.union(*map(headers_of, direct)))


@dataclass
class Source:
    path: Path
    lines: int
    private: set[str]
    used: set[str]

    def can_follow(self, earlier: "Source") -> bool:
        def meets_header(one: Source, other: Source) -> bool:
            foreign = headers_of(other.path) - headers_of(one.path)
            return any(one.private & declared_by(header) for header in foreign)

        return not (
            self.used & earlier.private
            or meets_header(self, earlier)
            or meets_header(earlier, self)
        )


def read(path: Path) -> Source:
    text = path.read_text()
    used = re.findall(r"(?<![\w.])(?<!->)(?<!std::)\w+", COMMENT_OR_TEXT.sub("", text))
    return Source(path, text.count("\n"), declared_in("".join(PRIVATE.findall(text))), set(used))


def place(source: Source, batches: list[list[Source]]) -> None:
    for batch in batches:
        if source.lines + sum(other.lines for other in batch) > MOST_LINES:
            continue
        for at in range(len(batch), -1, -1):
            if all(source.can_follow(other) for other in batch[:at]) and all(
                other.can_follow(source) for other in batch[at:]
            ):
                batch.insert(at, source)
                return
    batches.append([source])


def main() -> None:
    lines = ["# Made by make_batches.py. A line has a folder, and sources to compile as one."]
    for pattern in PATTERNS:
        folder = pattern.partition("/*")[0]
        batches: list[list[Source]] = []
        for path in sorted(ROOT.glob(pattern)):
            if not (ALONE.search(path.read_text()) or path.match("tests/workspace/planner/*")):
                place(read(path), batches)
        for batch in batches:
            if len(batch) > 1:
                names = (source.path.relative_to(ROOT / folder).with_suffix("") for source in batch)
                lines.append(" ".join(map(str, (folder, *names))))
    (ROOT / "cmake/batches.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
