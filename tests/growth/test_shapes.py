"""The shapes of shapes.h as real processes and as gauges: all who judge growth must agree."""

import json
import os
import subprocess

import pytest

from harness import ACCOUNTD, MIB, ROOT, program, readings, run, wait_for

SHAPES = ["steady", "late", "steps", "warm-up", "sawtooth", "slow-cycle"]
CASES = [(shape, kind) for shape in SHAPES for kind in ("leak", "bounded")]
LENGTH_S = 14
LEAK_BYTES_PER_S = 48 * MIB / LENGTH_S
# A process that is kept waiting has another shape.
AHEAD = ["nice", "-n", "-15"] if os.geteuid() == 0 else []
each_case = pytest.mark.parametrize("case", CASES, ids="-".join)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """The gate's report and the last live reading of each case. They run side by side."""
    folder = tmp_path_factory.mktemp("shapes")
    gates = {case: subprocess.Popen(
        [*AHEAD, ACCOUNTD, "gate", "--max-growth", "64K/s", "--fail-on", "heap-growth", "--audit",
         "off", "--interval", "50ms", "--jsonl", folder / "-".join(case), "--",
         program("growth/shaped"), *case, str(LENGTH_S)],
        stderr=subprocess.PIPE, text=True, start_new_session=True) for case in CASES}
    reports = {case: gate.communicate(timeout=120)[1] for case, gate in gates.items()}
    return {case: (reports[case], [reading for reading in readings(folder / "-".join(case))
                                   if reading["state"] == "running"][-1]) for case in CASES}


@each_case
def test_both_checks_and_the_reading_agree(gated, case):
    report, reading = gated[case]
    leaks = case[1] == "leak"

    for check in ("--max-growth", "--fail-on"):
        assert f"{'FAIL' if leaks else 'pass'} {check}" in " ".join(report.split()), report
    # A cycle that is too slow to cut into windows is partly in the rate.
    assert reading["growth_bytes_per_s"] == pytest.approx(
        LEAK_BYTES_PER_S if leaks else 0, rel=1.3 if case == ("slow-cycle", "leak") else 0.4)


def test_a_full_cache_is_steady_though_the_net_since_attach_rises(spawn, tmp_path):
    cache = spawn(program("growth/shaped"), "cache", stdout=subprocess.PIPE)
    cache.stdout.readline()
    log = tmp_path / "log"
    spawn(ACCOUNTD, "--pid", cache.pid, "--quiet", "--jsonl", log)
    last = wait_for(lambda: next((reading for reading in readings(log)
                                  if reading["source"] == "probes" and
                                  (reading["balance_bytes"] or 0) > 12 * MIB), None),
                    "the probes to count 12 MiB", timeout=60)
    assert (last["verdict"], last["growth_bytes_per_s"]) == ("steady", 0), last["finding"]
    assert all(reading["verdict"] != "heap-growth" for reading in readings(log))


@each_case
def test_alerts(tmp_path, case):
    minutes = [line.split() for line in run(program("growth/gauges"), *case).stdout.splitlines()]
    gauges = ["growth_bytes_per_second", "unreserved_bytes", "unreserved_growth_bytes_per_second"]
    firing = 'ALERTS{alertname=~"Accountd.*Growth",alertstate="firing"}'
    # With a leak both alerts fire at the end. Without one, neither ever does.
    count, expected = (firing, 2) if case[1] == "leak" else (f"last_over_time({firing}[3h])", 0)

    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(ROOT / "user/fleet/alerts.yml")],
        "tests": [{
            "interval": "1m",
            "input_series": [{"series": f'accountd_{name}{{pid="1"}}', "values": " ".join(values)}
                             for name, values in zip(gauges, zip(*minutes))],
            "promql_expr_test": [{"expr": f"count({count}) or vector(0)", "eval_time": "3h",
                                  "exp_samples": [{"labels": "{}", "value": expected}]}],
        }],
    }))
    run("promtool", "test", "rules", tmp_path / "test.yml")
