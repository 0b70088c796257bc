"""export, and Comet's traces."""

import csv
import gzip
import io
import json
import os
import re
import subprocess

import pytest

from harness import ACCOUNTD, MIB, accountd, program

NATIVE, JEMALLOC, TOTAL = "native_allocated", "jemalloc_allocated", "comet_memory_reserved_total"


def counter(name, tid, time_us, value):
    return (f'{{ "name": "{name}", "cat": "PERF", "ph": "C", "pid": 1, "tid": {tid}, '
            f'"ts": {time_us}, "args": {{ "{name}": {value} }} }},\n')


# Two threads share a pool, and their samples interleave. The greatest excess of a pair is 300.
TRACE = "[ " + "".join([
    '{ "name": "executePlan", "cat": "PERF", "ph": "B", "pid": 1, "tid": 5, "ts": 1 },\n',
    counter(JEMALLOC, 5, 999_000, 9000),
    counter(NATIVE, 5, 1_000_000, 400),
    counter(NATIVE, 6, 2_000_000, 2000),
    counter(TOTAL, 5, 2_000_001, 100),
    counter(TOTAL, 6, 2_000_002, 1900),
    counter("thread_5_comet_memory_reserved", 5, 2_000_003, 1900),
    counter("thread_6_comet_memory_reserved", 6, 2_000_004, 1900),
    counter(JEMALLOC, 5, 2_999_000, 9500),
    counter(NATIVE, 5, 3_000_000, 700),
    counter(TOTAL, 5, 3_000_001, 500),
])


def without(name):
    lines = TRACE.splitlines(keepends=True)
    return "".join(line for line in lines if name not in line)


def summarize(text):
    return json.loads(accountd("report", "-", "--summary", "-", input=text).stdout)["processes"]


def test_a_trace_pairs_samples_by_thread():
    process, = summarize(TRACE)
    assert (process["balance_bytes"], process["peak_balance_bytes"]) == (700, 2000)
    assert (process["peak_unreserved_bytes"], process["peak_unreserved_time_s"]) == (300, 1)
    assert (process["reserved_bytes"], process["pools"][0]["peak_bytes"]) == (500, 1900)
    assert process["rss_bytes"] is None and process["allocator_bytes"] is None


def test_jemalloc_stands_in_but_is_never_called_the_balance():
    process, = summarize(without(NATIVE))
    assert (process["balance_bytes"], process["allocator_bytes"]) == (None, 9500)
    assert process["peak_unreserved_bytes"] == 9000
    assert "stands in" in process["warnings"][0]


def test_the_counters_of_threads_are_never_summed():
    process, = summarize(without(TOTAL))
    assert process["reserved_bytes"] is None and process["peak_unreserved_bytes"] is None
    assert "cannot be summed" in process["warnings"][1]


@pytest.mark.parametrize("text", [
    TRACE + counter(NATIVE, 5, 4_000_000, 123456)[:-9],
    "\ufeff\n" + TRACE.replace("\n", " \r\n\r\n"),
    TRACE.replace("[ ", "[\n").removesuffix(",\n") + "\n]\n",
    TRACE.replace('": ', '":'),
], ids=["cut off", "windows", "closed", "compact"])
def test_other_forms_of_a_trace_read_alike(text):
    assert summarize(text) == summarize(TRACE)


def test_a_trace_on_one_line_reads_alike():
    events = [json.loads(counter(name, 1, i * 1000, i * size).rstrip(",\n"))
              for i in range(2000) for name, size in [(NATIVE, 30), (TOTAL, 20)]]
    events.insert(7, {"name": 'a "}" \\', "ph": "B"})
    on_lines = summarize("[ " + "".join(json.dumps(event) + ",\n" for event in events))
    assert on_lines[0]["balance_bytes"] == 1999 * 30
    assert summarize(json.dumps(events, separators=",:")) == on_lines
    assert summarize(TRACE.replace("\n", "")) == summarize(TRACE)


def test_a_restart_that_appended_is_another_process():
    first, second = summarize(TRACE + '{ "name": "nat' + "[ " + counter(NATIVE, 2, 5, 42))
    assert (first["balance_bytes"], second["balance_bytes"]) == (700, 42)


def test_a_broken_line_is_counted():
    process, = summarize(TRACE.replace("9500", "95x0"))
    assert "left out: 1, from line 9" in process["warnings"][-1]


@pytest.mark.parametrize("text, message", [
    ("[1, 2]\n", "no native_allocated"), ('[{"name": "' + "x" * 70000, "over 64 KiB")],
    ids=["no counter", "huge event"])
def test_a_trace_that_cannot_be_used_says_why(text, message):
    assert message in accountd("report", "-", input=text, status=2).stderr


def test_a_bounded_excess_is_not_growing():
    pairs = (counter(NATIVE, 1, i * 10**6, (50 + i + i % 7) * MIB) +
             counter(TOTAL, 1, i * 10**6, (20 + i) * MIB) for i in range(300))
    text = " ".join(accountd("report", "-", input="[ " + "".join(pairs)).stdout.split())
    assert "peaked at 36.0 MiB, 6.0 s in, and is not growing. A headroom of 36.0 MiB" in text


def test_a_reservation_that_shrinks_toward_the_balance_is_not_growth():
    pairs = (counter(NATIVE, 1, i * 10**6, 50 * MIB) + counter(TOTAL, 1, i * 10**6, (400 - i) * MIB)
             for i in range(300))
    text = " ".join(accountd("report", "-", input="[ " + "".join(pairs)).stdout.split())
    assert "is not growing. The reservations covered the run with no headroom." in text


def test_a_long_trace_is_streamed():
    def peak_kib(megabytes):
        child = subprocess.Popen([ACCOUNTD, "report", "-"], text=True, stdin=subprocess.PIPE,
                                 stdout=subprocess.DEVNULL)
        child.stdin.write("[ ")
        for _ in range(megabytes):
            child.stdin.write(TRACE[2:] * (MIB // len(TRACE)))
        child.stdin.flush()
        with open(f"/proc/{child.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        child.communicate()
        assert child.returncode == 0
        return peak

    assert peak_kib(int(os.environ.get("TRACE_MEGABYTES", 24))) < peak_kib(1) + 6 * 1024


def test_long_work_shows_progress_on_a_terminal_alone(tmp_path):
    path = tmp_path / "trace.json"
    path.write_text(TRACE + TRACE[2:] * 6000)
    assert accountd("report", path).stderr == ""

    ours, theirs = os.openpty()
    # With one read of the trace held up, it takes long however fast the machine is.
    slowly = ["strace", "-o", os.devnull, "-P", path, "-e", "inject=read:delay_exit=600000:when=9"]
    child = subprocess.Popen([*slowly, ACCOUNTD, "report", path], stdout=subprocess.DEVNULL,
                             stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert re.match(rb"\r\w+ \[#* *\] +\d+%", terminal.read(100))
        assert child.wait() == 0


def test_the_trace_export_suits_perfetto_and_analyze_trace(synthetic, query):
    text = accountd("export", synthetic, "--format", "trace").stdout
    assert {event["ph"] for event in json.loads(text)} == {"M", "i", "C"}

    waiting, pairs = {}, []
    for line in text.splitlines():
        if '"ph": "C"' in line:
            event = json.loads(line.rstrip(","))
            value = event["args"][event["name"]]
            assert all(type(n) is int and n >= 0 for n in (event["tid"], event["ts"], value))
            if event["name"] == NATIVE:
                waiting[event["tid"]] = value
            elif event["name"] == TOTAL:
                pairs.append((event["ts"] / 1e6, waiting.pop(event["tid"]), value))
    assert pairs == query(synthetic, "SELECT time_s, balance_bytes, reserved_bytes FROM readings")
    assert sorted((p["pid"], p["peak_unreserved_bytes"]) for p in summarize(text)) == query(
        synthetic, "SELECT pid, peak_unreserved_bytes FROM processes")


def test_csv_has_every_reading_and_keeps_a_name_from_being_a_formula(synthetic, query):
    text = accountd("export", synthetic, "--format", "csv", "--pid", 1000).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    names = list(rows[0])[4:]
    assert [tuple(int(row[name]) for name in names) for row in rows] == query(
        synthetic, f"SELECT {', '.join(names)} FROM readings WHERE process_id = 1")
    assert rows[0]["comm"] == "'" + query(synthetic, "SELECT comm FROM processes")[0][0]


def test_csv_leaves_what_was_not_measured_empty():
    text = accountd("export", "-", "-f", "csv", input=TRACE).stdout
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["time_s"], row["balance_bytes"], row["rss_bytes"]) == ("1.000000", "400", "")


@pytest.mark.parametrize("name", ["findings", "descriptors", "regions", "files", "sites",
                                  "peak_sites"])
def test_csv_has_each_list_under_the_summarys_names(synthetic, name):
    def as_text(value):
        if isinstance(value, str):
            return "'" + value if value.startswith("=") else value
        return "" if value is None else json.dumps(value)

    process = json.loads(synthetic.with_suffix(".json").read_text())["processes"][0]
    entries = process.get(name) or process["ledger"][name]
    text = accountd("export", synthetic, "-f", "csv", "--list", name, "--pid", 1000).stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == len(entries) > 0
    for row, entry in zip(rows, entries):
        assert row.pop("pid") == "1000" and row.pop("comm")
        assert float(row.pop("age_s", 0)) == entry.pop("age_s", 0)
        assert row == {key: as_text(value) for key, value in entry.items() if key != "frames"}


def test_a_list_must_be_known_and_is_for_csv(synthetic):
    assert "peak_sites" in accountd("export", synthetic, "-f", "csv", "--list", "x",
                                    status=2).stderr
    assert "--format csv" in accountd("export", synthetic, "-f", "trace", "--list", "sites",
                                      status=2).stderr


def test_call_sites_go_to_folded_stacks_and_pprof(tmp_path):
    path = tmp_path / "r.db"
    accountd("run", "--record", path, "--sample", 1, "--", program("record/engine"), input="\n\n")
    folded = accountd("export", path, "--format", "folded").stdout.splitlines()
    assert any(line.endswith(f"main;load_batch {8 * MIB}") for line in folded)
    accountd("export", path, "--format", "pprof", "--at", "peak", "-o", tmp_path / "heap.pb.gz")
    assert b"load_batch" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())


def test_an_export_that_cannot_be_made_says_why(synthetic, tmp_path):
    out = tmp_path / "out"
    assert "--format" in accountd("export", synthetic, status=2).stderr
    assert "csv" in accountd("export", synthetic, "--format", "xls", status=2).stderr
    assert "no call sites" in accountd("export", "-", "-f", "folded", "-o", out, input=TRACE,
                                       status=3).stderr
    assert not out.exists()
