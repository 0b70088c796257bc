"""Other releases: the portable archive in bare roots, and the build on Debian 13."""

import os

import pytest

from harness import BUILD, JEMALLOC, MIB, ROOT, needs_root, processes, run
from long.roots import apt, debian_root, run_inside

pytestmark = needs_root
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
BARE = ["dash", "coreutils", "libjemalloc2"]

# The roots have no compiler, so their own programs are watched.
USE_THE_ARCHIVE = f"""
    cd /mnt/out
    accountd=$(echo /mnt/archive/*/accountd)
    copy="dd if=/dev/zero of=/dev/null bs=8M count=1"
    $accountd run --summary run.json --html run.html -- $copy
    LD_PRELOAD={JEMALLOC} $accountd run --summary jemalloc.json -- $copy
    $accountd gate --max-peak 9M -- $copy
    $accountd gate --max-peak 7M -- $copy || echo $? > gate.status
    sleep 1000 &
    $accountd --pid $! --duration 1s --summary pid.json
    $accountd doctor > doctor.txt
    $accountd top --once > top.txt
"""


def make(*argv):
    return run("make", "-s", "-C", ROOT, f"BUILD={BUILD}", "--assume-old=all", *argv, env=ENV,
               timeout=600).stdout


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("tar", "-xf", make("portable", f"PORTABLE_DIR={folder}").split()[-1], cwd=folder)
    return folder


@pytest.mark.parametrize("suite", ["bullseye", "trixie"])
def test_the_archive_works_in_a_bare_root(archive, suite, tmp_path):
    run_inside(debian_root(suite, BARE), USE_THE_ARCHIVE, {"archive": archive, "out": tmp_path},
               timeout=600)
    for summary, allocator in ("run.json", "glibc"), ("jemalloc.json", "jemalloc"):
        process, = processes(tmp_path / summary)
        assert 8 * MIB <= process["peak_balance_bytes"] < 9 * MIB
        assert allocator in [found["name"] for found in process["allocators"] if found["covered"]]
    assert (tmp_path / "gate.status").read_text() == "1\n"
    assert processes(tmp_path / "pid.json")[0]["rss_bytes"] > 0
    assert "a hit is charged" in (tmp_path / "doctor.txt").read_text()
    assert "sleep" in (tmp_path / "top.txt").read_text()


def test_a_python_on_an_older_glibc_is_named_with_no_restart(archive, tmp_path):
    """It is not position-independent, its loader exports malloc, and it lacks _dl_find_object."""
    (tmp_path / "leak.py").write_text(
        "import time\nkept = []\ndef hoard():\n    kept.append(bytearray(1 << 20))\n"
        "print(flush=True)\nfor _ in range(2000):\n    hoard()\n    time.sleep(0.1)\n")
    run_inside(debian_root("bullseye", BARE + ["python3-minimal"]), """
        cd /mnt/out; mkfifo ready
        python3 leak.py > ready &
        read line < ready
        /mnt/archive/*/accountd --pid $! --duration 2s --summary probes.json
        /mnt/archive/*/accountd --pid $! --inject --duration 2s --summary injected.json
    """, {"archive": archive, "out": tmp_path}, timeout=600)
    assert "Its malloc is in" not in str(processes(tmp_path / "probes.json")[0]["warnings"])
    assert processes(tmp_path / "injected.json")[0]["sites"][0]["title"] == "hoard (leak.py:4)"


def packages_for(*goals):
    """As Debian 13 names them: of A|B, the first that it has."""
    lists = " ".join(f"$(PACKAGES_{goal})" for goal in goals)
    wanted = make(f"--eval=list: ; @echo '{lists}'", "list").split()
    known = set(run("apt-cache", *apt("trixie", "amd64"), "pkgnames", timeout=600).stdout.split())
    return sorted({next((name for name in names.split("|") if name in known), names)
                   for names in wanted})


def test_debian_13_has_every_package():
    run("apt-get", *apt("trixie", "amd64"), "--simulate", "--no-install-recommends", "install",
        *packages_for("build", "demo", "test", "lint"), timeout=600)


def test_debian_13_builds_it_without_a_warning(tmp_path):
    tools = ["bash", "findutils", "grep", "sed"]
    root = debian_root("trixie", packages_for("build") + BARE + tools)
    run_inside(root, """
        make -C /mnt/source -k -j2 BUILD=/mnt/out CC=gcc CFLAGS=-O0 WERROR=1
        /mnt/out/accountd gate --max-peak 9M -- dd if=/dev/zero of=/dev/null bs=8M count=1
        /mnt/out/accountd doctor > /mnt/out/doctor.txt
    """, {"source": ROOT, "out": tmp_path}, timeout=1800)
    assert "a hit is charged" in (tmp_path / "doctor.txt").read_text()
