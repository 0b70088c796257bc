"""The package, its unit and a hardened runner, in a guest that systemd boots."""

import os

import pytest

from harness import BUILD, ROOT, program, run
from long.guest import boot
from long.roots import debian_root


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    package = run("make", "-s", "-C", ROOT, f"BUILD={BUILD}", "--assume-old=all", "deb",
                  f"DEB_DIR={folder}", env={"PATH": os.environ["PATH"]}, timeout=600).stdout.strip()
    depends = run("dpkg-deb", "--field", package, "Depends").stdout.split(",")
    root = debian_root("bookworm", ["systemd", "dpkg", "dash", "coreutils", "diffutils",
                                    "libc-bin", *(clause.split()[0] for clause in depends)])
    files = {"/usr/local/accountd.deb": folder / package, "/usr/local/bin/corpus":
             program("gate/corpus")}
    for name in "puppet_debuglink", "puppet_debuglink.debug":
        files[f"/usr/local/share/{name}"] = program(f"probes/{name}")
    return boot(folder, (ROOT / "tests/long/systemd.sh").read_text(), files=files, systemd=root,
                kernel="6.12", icount=True, timeout=1800)


def state(out, moment):
    return dict(line.split("=", 1) for line in (out / f"{moment}.txt").read_text().splitlines())


def test_installing_starts_nothing(out):
    installed = state(out, "installed")
    assert (installed["LoadState"], installed["ActiveState"]) == ("loaded", "inactive")
    assert installed["UnitFileState"] == "disabled"


def test_the_service_probes_by_a_debug_file_and_at_real_time_priority(out):
    """The script waits for both."""
    assert state(out, "started")["ActiveState"] == "active"


def test_a_gate_passes_under_dynamic_user(out):
    report = (out / "gate.txt").read_text()
    assert "gate passed" in report and "\nstatus " not in report, report


def test_an_upgrade_runs_the_new_binary(out):
    upgraded = state(out, "upgraded")
    assert upgraded["MainPID"] != state(out, "started")["MainPID"]
    assert (upgraded["Program"], upgraded["UnitFileState"]) == ("/usr/bin/accountd", "enabled")


def test_a_purge_leaves_nothing(out):
    purged = state(out, "purged")
    assert (purged["LoadState"], purged["ActiveState"]) == ("not-found", "inactive")
    assert (out / "left.txt").read_text() == ""
