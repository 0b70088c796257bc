"""The guide's recipes for pytest, cargo and CTest, run as written against an installed accountd."""

import json
import os
import re
import shutil
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from harness import BUILD, GIB, ROOT, processes, run

SAMPLES = ROOT / "tests/gate/samples"


def recipe(heading, language, page="gate.md"):
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1]
    return re.search(f"```{language}\n(.*?)```", section, flags=re.S)[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("env", "-u", "MAKEFLAGS", "make", "-C", ROOT, f"BUILD={BUILD}", "--assume-old=all",
        "install", f"PREFIX={folder}")
    return folder


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script in the test's folder, with none of the outer pytest run's settings."""
    env = {name: value for name, value in os.environ.items()
           if not name.startswith(("MAKE", "MFLAGS", "PYTEST", "CARGO_TARGET"))}
    env.update(PATH=f"{prefix}/bin:{os.path.dirname(sys.executable)}:{env['PATH']}",
               PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    return lambda script, status=0, **variables: run(
        "sh", "-ec", f"exec 2>&1; {script}", status=status, cwd=tmp_path, timeout=600,
        env={**env, **variables}).stdout


def test_pytest(shell, tmp_path):
    shutil.copytree(SAMPLES / "pytest", tmp_path, dirs_exist_ok=True)
    shell(recipe("pytest", "sh"), status=1, PYTEST_ADDOPTS="--junitxml=tests.xml")
    cases = ElementTree.parse(tmp_path / "tests.xml").findall("testsuite/testcase")
    failed = {case.get("name"): fault.text for case in cases for fault in case
              if fault.tag in ("failure", "error")}
    assert len(cases) == 10 and set(failed) == {"test_leak_of_strings", "test_cannot_be_repeated"}
    assert re.search(r"remember \(test_shop.py:\d+\)\n +test_leak_of_strings \(test_shop.py:\d+\)\n"
                     r" +… \d+ frames of a harness", failed["test_leak_of_strings"])
    assert "skip=True" in failed["test_cannot_be_repeated"]
    assert (tmp_path / "torn-down").read_text() == "once\n"


def test_marks_and_pools_in_python(shell, prefix, tmp_path):
    (tmp_path / "job.py").write_text(recipe("Python", "python", "reference/gate.md").replace(
        "pool.shrink(4096)", "kept += [bytearray(1000)]; assert request < 99 or not os._exit(0)"
    ).replace("import accountd", "import accountd, os; kept = []"))
    (tmp_path / "as_written.py").write_text(recipe("Python", "python", "reference/gate.md"))
    site = {"PYTHONPATH": str(prefix / "share/accountd/python")}
    assert shell("python3 as_written.py", **site) == "False 0\n"
    assert "grew by 1.0" in shell(
        "accountd gate --max-growth 500/iter --summary s.json -- python3 job.py", status=1, **site)
    (pool,) = processes(tmp_path / "s.json")[0]["pools"]
    assert (pool["name"], pool["reserved_bytes"], pool["limit_bytes"]) == ("buffers", 409600, GIB)


def test_cargo(shell, tmp_path):
    shutil.copytree(SAMPLES / "cargo", tmp_path, dirs_exist_ok=True)
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text(recipe("cargo test", "toml"))
    update, check = recipe("cargo test", "sh").splitlines()
    shell(update, RUST_BACKTRACE="0")
    assert set(json.loads((tmp_path / "memory.json").read_text())["commands"]) == {
        "shop (src/lib.rs)", "shop (src/main.rs)"}
    shell(f"sed -i s/0.1.0/0.2.0/ Cargo.toml; {check}", RUST_BACKTRACE="1")
    log = shell(check, status=None, LEAK="1")
    assert "FAIL --baseline" in log and "accountd gate failed" in log
    assert re.search(r"remember \(lib.rs:\d+\)\n +… \d+ frames of a harness or an iterator\n"
                     r" +\S*serves_requests", log), log


def test_ctest(shell, tmp_path):
    shutil.copytree(SAMPLES / "ctest", tmp_path, dirs_exist_ok=True)
    with open(tmp_path / "CMakeLists.txt", "a") as lists:
        lists.write(recipe("CTest", "cmake"))
    assert "0 tests failed out of 2" in shell(recipe("CTest", "sh"))
    log = shell(recipe("CTest", "sh").splitlines()[-1], status=8, LEAK="1")
    assert "FAIL --scale" in log and "FAIL --baseline" in log and "main (shop.c:" in log


def test_ctest_passes_each_word_on_whole(shell, tmp_path):
    shutil.copytree(SAMPLES / "ctest", tmp_path, dirs_exist_ok=True)
    with open(tmp_path / "CMakeLists.txt", "a") as lists:
        lists.write("find_package(accountd REQUIRED)\naccountd_add_test(NAME words CHECKS "
                    '--max-live 1M COMMAND sh -c "true; echo got $#" sh "" last)')
    assert "got 2" in shell("cmake -B build && ctest --test-dir build --verbose")
