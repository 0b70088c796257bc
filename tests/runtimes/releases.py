"""The oracles on conda-forge's releases of each runtime: `make test-runtime-releases`."""

import os
import pathlib

import pytest

from harness import BUILD, run
from runtimes import oracles

KEPT = pathlib.Path(os.environ.get("RUNTIME_RELEASES", BUILD / "runtime-releases"))


def installed(package):
    folder = KEPT / package.replace("=", "")
    if not folder.exists():
        run("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", package, timeout=1200)
    return folder / "bin"


@pytest.mark.parametrize("collector", oracles.COLLECTORS)
@pytest.mark.parametrize("release", ["11", "21", "25"])
def test_jvm(spawn, release, collector):
    oracles.check_jvm(spawn, collector, installed(f"openjdk={release}") / "java")


@pytest.mark.parametrize("release", ["3.9", "3.10", "3.12", "3.13", "3.14"])
def test_cpython(spawn, tmp_path, release):
    oracles.check_cpython(spawn, tmp_path, installed(f"python={release}") / "python3")


@pytest.mark.parametrize("release", ["1.17", "1.21", "1.23", "1.26"])
def test_go(spawn, tmp_path, release):
    go = installed(f"go-nocgo={release}") / "go"
    oracles.check_go(spawn, oracles.build_go(tmp_path, go), go)


@pytest.mark.parametrize("release", ["18", "22", "24", "26"])
def test_node(spawn, release):
    oracles.check_node(spawn, installed(f"nodejs={release}") / "node")
