"""Checks the structure that docs/internals/architecture.md describes, in the tree under ROOT.

usage: check_layers.py [ROOT]
Prints each breach, and exits with 1 if there is any.
"""

import collections
import graphlib
import os
import pathlib
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

# The folders of user/, lowest first. A folder includes only itself and the layers below its own.
LAYERS = ["base", "model", "target", "elf shm", "runtimes", "allocators inject",
          "sources analysis recording", "collector", "outputs", "gate", "commands",
          "main.c packaging"]
LAYER_OF = {folder: layer for layer, folders in enumerate(LAYERS) for folder in folders.split()}

INCLUDE = re.compile(r'^[ \t]*#\s*include\s*["<](.+?)[">]', re.MULTILINE)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\{")
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'\\?.'""", re.DOTALL)


class Include(NamedTuple):
    file: tuple[str, ...]  # the parts of a path from the root
    header: tuple[str, ...]

    def __str__(self) -> str:
        return f"{'/'.join(self.file)} includes {'/'.join(self.header)}"


def find_includes(files: dict[pathlib.Path, str]) -> Iterator[Include]:
    """Resolves each name as the build does. System headers are left out."""
    for file, text in files.items():
        for name in INCLUDE.findall(text):
            for folder in str(file.parent), file.parts[0], ".":
                header = pathlib.Path(os.path.normpath(os.path.join(folder, name)))
                if header in files:
                    yield Include(file.parts, header.parts)
                    break


def check_layers(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        file, header = include
        if header[0] != "user" or file[:2] == header[:2]:
            continue
        if file[0] != "user" or LAYER_OF.get(header[1], -1) >= LAYER_OF.get(file[1], len(LAYERS)):
            yield f"{include}, which is not in a lower layer"


def check_sources(includes: list[Include]) -> Iterator[str]:
    """A source is a folder in user/sources/, or the files there that have one stem."""
    for include in includes:
        if all(path[:2] == ("user", "sources") for path in include):
            if len({pathlib.Path(path[2]).stem for path in include}) > 1:
                yield f"{include}, which belongs to another source"


def check_cycles(includes: list[Include]) -> Iterator[str]:
    """An include links the two entries of a folder at which its two paths part."""
    graph: dict[str, dict[str, Include]] = collections.defaultdict(dict)
    for include in includes:
        depth = len(os.path.commonprefix(include)) + 1
        graph["/".join(include.file[:depth])].setdefault("/".join(include.header[:depth]), include)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            steps = [graph[node].pop(following) for node, following in zip(cycle, cycle[1:])]
            yield f"include cycle {' -> '.join(cycle)}: {'; '.join(map(str, steps))}"


def check_tags(files: dict[pathlib.Path, str]) -> Iterator[str]:
    places = collections.defaultdict(list)
    for file, text in files.items():
        for tag in TAG.findall(COMMENT_OR_STRING.sub(" ", text)):
            places[tag].append(str(file))
    for tag, where in sorted(places.items()):
        # A build has the files of only one processor.
        if any(sum(other not in place for place in where) > 1 for other in ("x86_64", "aarch64")):
            yield f"the type tag '{tag}' is defined more than once: {', '.join(where)}"


def main(root: pathlib.Path) -> int:
    files = {path.relative_to(root): path.read_text()
             for top in ("bpf", "shim", "user") for path in sorted((root / top).rglob("*.[ch]"))}
    includes = list(find_includes(files))
    unplaced = {file.parts[1] for file in files if file.parts[0] == "user"} - set(LAYER_OF)
    breaches = [*(f"user/{name} has no place in LAYERS" for name in sorted(unplaced)),
                *check_layers(includes), *check_sources(includes), *check_cycles(includes),
                *check_tags(files)]
    for breach in breaches:
        print(breach)
    return 1 if breaches else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
