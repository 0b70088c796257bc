"""A slice of CPython's own test suite gives the same results with and without the shim."""

import xml.etree.ElementTree as ElementTree

import pytest

from harness import SHIM, preloading, run

PYTHON = "/usr/bin/python3"

# The modules that lean hardest on what the shim touches: threads, fork, exec and the loader.
MODULES = ["test_thread", "test_threading_local", "test_fork1", "test_wait4", "test_posix",
           "test_popen", "test_ctypes", "test_mmap", "test_resource", "test_zlib"]
SUBPROCESS = ["test_subprocess", "--match", "*.POSIXProcessTestCase.*"]


def outcomes(selection, folder, env):
    """Each test's name, with what its JUnit entry holds: nothing for a pass."""
    folder.mkdir()
    done = run(PYTHON, "-B", "-m", "test", "--junit-xml", folder / "junit.xml", "--tempdir", folder,
               *selection, cwd=folder, env=env, status=None, timeout=900)
    assert (folder / "junit.xml").exists(), done.stdout + done.stderr
    return {case.get("name"): {part.tag for part in case} & {"skipped", "failure", "error"}
            for case in ElementTree.parse(folder / "junit.xml").iter("testcase")}


@pytest.mark.parametrize("selection, least_passes", [(MODULES, 600), (SUBPROCESS, 50)],
                         ids=["modules", "subprocess"])
def test_the_results_are_the_same_under_the_shim(tmp_path, selection, least_passes):
    # With PYTHONMALLOC, every object goes through malloc, and so through the shim.
    bare_env, shim_env = (preloading(library, PYTHONMALLOC="malloc") for library in (None, SHIM))
    maps = run(PYTHON, "-c", "print(open('/proc/self/maps').read())", env=shim_env).stdout
    assert "memfd:accountd" in maps

    bare = outcomes(selection, tmp_path / "bare", bare_env)
    assert sum(not parts for parts in bare.values()) >= least_passes
    assert outcomes(selection, tmp_path / "shim", shim_env) == bare
