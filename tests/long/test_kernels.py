"""Every job on Debian's kernels. Each is booted once."""

import pathlib
import shutil

import pytest

from harness import ACCOUNTD, JEMALLOC, ROOT, SHIM, program, run
from long import jobs
from long.guest import boot

FAULTS = (ROOT / "tests/long/kernel_faults.sh").read_text()


def on(*kernels):
    return pytest.mark.parametrize("out", kernels, indirect=True)


@pytest.fixture(scope="module")
def outcomes():
    """What each kernel's boot gave, or its failure."""
    return {}


def run_jobs(folder, kernel):
    run("cc", "-g", f"-I{ROOT}/shim", jobs.CLIENT, "-o", folder / "client")
    jemalloc = pathlib.Path(run("cc", f"-print-file-name={JEMALLOC}").stdout.strip())
    return boot(folder, jobs.SCRIPT + FAULTS, kernel=kernel, modules=["overlay"], icount=True,
                programs=[ACCOUNTD, SHIM, folder / "client", shutil.which("setpriv"),
                          *map(program, [*jobs.PROGRAMS, "long/vendor_kernel.so"])],
                files={f"/usr/lib/{JEMALLOC}": jemalloc}, timeout=1800)


@pytest.fixture
def out(request, outcomes, tmp_path):
    kernel = request.param
    if kernel not in outcomes:
        outcomes[kernel] = None
        outcomes[kernel] = run_jobs(tmp_path, kernel)
    assert outcomes[kernel], "its guest failed in an earlier test"
    return outcomes[kernel]


@pytest.mark.parametrize("check", jobs.WITHOUT_PROBES)
@on("5.10", "6.1", "6.12")
def test_without_probes(out, check):
    check(out)


@pytest.mark.parametrize("check", jobs.WITH_PROBES)
@on("6.1", "6.12")
def test_with_probes(out, check):
    check(out)


@on("5.10")
def test_a_kernel_too_old_for_probes_says_so(out):
    audit = jobs.summary(out, "honest")["audit"]
    assert audit["status"] == "unavailable" and "probes need 5.15" in audit["detail"]
    assert jobs.summary(out, "traced")["source"] != "probes"


@on("6.1")
def test_doctor_states_the_cost_of_slow_links(out):
    assert "slowed for 0.1 s" in " ".join(jobs.text(out, "doctor.txt").split())


@on("5.10", "6.1", "6.12")
def test_a_gate_passes_after_chmod_on_an_overlay(out):
    assert jobs.text(out, "overlay.status") == "0\n", jobs.text(out, "overlay.txt")


@on("6.12")
def test_a_patched_vendor_kernel_has_return_probes_under_seccomp(out):
    jobs.assert_traced(out, "confined")


@on("6.1")
def test_an_unpatched_one_has_them_only_without_a_filter(out):
    """6.1 stands in for it, since its filters see every system call too."""
    jobs.assert_traced(out, "unconfined")
    confined = jobs.summary(out, "confined")
    assert confined["source"] != "probes" and "seccomp filter" in "".join(confined["warnings"])
