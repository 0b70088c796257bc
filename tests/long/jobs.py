"""The checks of the files that kernel.sh leaves in a guest of any kernel and processor."""

from harness import MIB, ROOT, processes

SCRIPT = (ROOT / "tests/long/kernel.sh").read_text()
PROGRAMS = ["gate/corpus", "probes/puppet", "probes/busy", "probes/napper", "probes/thrower",
            "inject/service"]
CLIENT = ROOT / "tests/install/samples/client.c"


def text(out, name):
    return (out / name).read_text()


def summary(out, name):
    pid = int(text(out, f"{name}.pid"))
    return next(process for file in out.glob("*.summary") for process in processes(file)
                if process["pid"] == pid)


def check_that_no_wait_failed(out):
    assert text(out, "timeouts.txt") == ""


def check_main_job(out):
    process, = processes(out / "run.json")
    assert process["source"] == "shim" and 8 * MIB <= process["balance_bytes"] < 8 * MIB + 65536
    assert process["pools"][0]["reserved_bytes"] == MIB
    assert process["sites"][0]["frames"][0]["function"] == "main"


def check_gate(out):
    assert text(out, "bounded.status") == "0\n", text(out, "bounded.txt")
    assert text(out, "leak.status") == "1\n", text(out, "leak.txt")
    assert "leak_list" in text(out, "leak.txt").split("This stack ")[1].splitlines()[1]


def check_ledgers(out):
    """The program holds 32 MiB. Without the shim, a block's header counts as well."""
    for name in "census", "glibc", "jemalloc":
        ledger = summary(out, name)["ledger"]
        assert 32 * MIB <= ledger["live_bytes"] < 33 * MIB, (name, ledger)


def check_audit(out):
    honest = summary(out, "honest")["audit"]
    assert honest["status"] == "match" and honest["shim_calls"] == honest["probe_calls"] > 0, honest
    for name, caller in ("bypass", "sneak_past_the_shim"), ("napper", ""):
        audit = summary(out, name)["audit"]
        assert audit["status"] == "mismatch" and caller in audit["detail"], (name, audit)


def assert_traced(out, name):
    """The probes' figures are those that the program gives for itself."""
    process = summary(out, name)
    own = [int(word) for word in text(out, f"{name}.said").splitlines()[-1].split()[:3]]
    assert process["source"] == "probes", process["warnings"]
    assert [process["balance_bytes"], process["allocs"], process["frees"]] == own


def check_tracer(out):
    assert_traced(out, "traced")
    assert "main" in [frame["function"] for frame in summary(out, "traced")["sites"][0]["frames"]]
    process = summary(out, "thrown")
    assert process["source"] == "probes", process["warnings"]
    assert process["balance_bytes"] == int(text(out, "thrown.said").splitlines()[-1].split()[0])


def check_injection(out):
    process = summary(out, "injected")
    assert process["balance_bytes"] == 32 * MIB
    assert process["sites"][0]["frames"][0]["function"] == "leak_on_request"


WITHOUT_PROBES = [check_that_no_wait_failed, check_main_job, check_gate, check_ledgers,
                  check_injection]
WITH_PROBES = [check_audit, check_tracer]
