"""`accountd serve`: its figures, their labels and bounds, and its manners as a server."""

import http.client
import pathlib
import re
import shutil
import socket

import pytest

from fleet.island import Server, fetch
from harness import ACCOUNTD, AS_NOBODY, MIB, ROOT, SHIM, accountd, only_child, program, run


def test_series_follow_a_process_from_start_to_end(island):
    server = island.serve()
    holder = island.holder(holding=MIB)
    before = server.balance_over(MIB, pid=holder.pid, comm="holder")
    holder.tell("hold", 30 * MIB + 1)
    holder.tell("pool", 10 * MIB, "sort")
    status = pathlib.Path(f"/proc/{only_child(holder.child.pid)}/status").read_text()
    rss_bytes = int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024

    after = server.until(lambda metrics: metrics.value("reserved_bytes", pid=holder.pid) and
                         metrics.value("rss_bytes", pid=holder.pid) > 30 * MIB, "the pool")
    balance = after.value("balance_bytes", pid=holder.pid)
    assert balance - before == 30 * MIB + 1
    assert after.value("rss_bytes", pid=holder.pid) == pytest.approx(rss_bytes, abs=MIB)
    assert after.value("pool_reserved_bytes", pid=holder.pid, pool="sort") == 10 * MIB
    assert after.value("pool_limit_bytes", pid=holder.pid, pool="sort") == 20 * MIB
    assert after.value("unreserved_bytes", pid=holder.pid) == balance - 10 * MIB
    assert after.value("audit_status", pid=holder.pid, status="off") == 1

    holder.end()
    server.until(lambda metrics: f'pid="{holder.pid}"' not in metrics.text, "the series to go")
    assert server.stop() == 0


def test_only_chosen_processes_are_looked_into(island):
    plain, shimmed = island.holder("plain", 20 * MIB, None), island.holder("shimmed", 20 * MIB)
    named, placed = island.holder("db-main", 20 * MIB, None), island.holder("placed", 20 * MIB)
    island.place(placed, "/system.slice/cache.service/worker")
    island.place(shimmed, "/system.slice/cache.service2")
    server = island.serve("--match", "^db-", "--cgroup", "cache.service")

    server.having("allocator_bytes", pid=named.pid)
    metrics = server.having("ledger_live_bytes", pid=placed.pid)
    assert metrics.value("allocator_bytes", pid=named.pid) == pytest.approx(20 * MIB, rel=0.02)
    assert metrics.value("balance_bytes", pid=named.pid) is None
    rows = "live slack retained other_anon file shmem own".split()
    assert sum(metrics.value(f"ledger_{row}_bytes", pid=placed.pid) for row in rows) == \
        metrics.value("ledger_rss_bytes", pid=placed.pid)
    assert {int(labels["pid"]) for labels, _ in metrics.select("process_info", chosen="true")} == \
        {named.pid, placed.pid}
    assert metrics.value("rss_bytes", pid=plain.pid) > 20 * MIB
    for other in plain, shimmed:
        for name in "allocator_bytes", "ledger_rss_bytes", "audit_windows_total":
            assert metrics.value(name, pid=other.pid) is None
    run("promtool", "check", "metrics", input=metrics.text)

    plain.tell("name 0 db-late")
    server.having("allocator_bytes", pid=plain.pid)
    plain.tell("name 0 retired")
    server.having("process_info", pid=plain.pid, chosen="false")
    server.until(lambda metrics: not metrics.select("allocator_bytes", pid=plain.pid),
                 "a figure that is no longer read to go")


def test_a_leak_has_its_finding_and_its_call_site(island):
    leaker = island.holder("leaker")
    server = island.serve("--match", "leaker", "--sites")
    leaker.tell("leak", 100_000)
    metrics = server.until(lambda metrics: metrics.select("sites_resident_bytes") and
                           metrics.select("findings", cause="heap-growth"), "the finding")
    assert metrics.value("verdict", pid=leaker.pid, verdict="heap-growth") == 1
    assert metrics.value("outside_rss_page_table_bytes", pid=leaker.pid) > 0
    for name in "sites_live_bytes", "peak_sites_live_bytes":
        labels, _ = max(metrics.select(name, pid=leaker.pid), key=lambda series: series[1])
        assert "(holder.c:" in labels["title"]
    run("promtool", "check", "metrics", input=metrics.text)


def test_an_exec_starts_the_figures_again(island, tmp_path):
    successor = shutil.copy(program("fleet/holder"), tmp_path / "a-name-too-long-for-comm")
    holder = island.holder(holding=20 * MIB)
    server = island.serve("--match", "for-comm$", "--audit", "off")
    assert server.having("balance_bytes", pid=holder.pid).value("balance_bytes") > 20 * MIB
    holder.tell("exec 0", successor)
    server.having("process_info", pid=holder.pid, chosen="true", source="shim")
    assert server.having("balance_bytes", comm="a-name-too-long").value("balance_bytes") < MIB


def test_names_stay_text_and_series_stay_distinct(island):
    holder = island.holder('a"} 1\\\x1b\udcff{x')
    for name in ['q"\\n', "twin", "twin", "bell\a", "bell\b"] + [f"p{i}" for i in range(16)]:
        holder.tell("pool 1000", name)
    metrics = island.serve().having("pool_reserved_bytes")
    assert metrics.value("balance_bytes", comm='a"} 1\\?\ufffd{x') is not None
    assert metrics.value("pool_reserved_bytes", pool='q"\\n') == 1000
    assert metrics.value("pool_reserved_bytes", pool="twin") == 2000
    assert metrics.value("pool_reserved_bytes", pool="bell?") == 2000
    assert len(metrics.select("pool_reserved_bytes")) == 16
    assert metrics.value("collector_omitted_pools") == 3
    run("promtool", "check", "metrics", input=metrics.text)


def test_the_limit_keeps_the_measured_and_then_the_largest(island):
    small, large = island.holder(), island.holder(holding=100 * MIB, shim=None)
    metrics = island.serve("--max-processes", 2).having("balance_bytes")
    assert {int(labels["pid"]) for labels, _ in metrics.select("rss_bytes")} == \
        {small.pid, large.pid}
    assert metrics.value("collector_omitted_processes") == 2  # pid 1 and the collector


def test_slow_and_rude_clients_block_nobody(island):
    server = island.serve()
    clients = []
    for i in range(150):
        clients.append(socket.create_connection(("127.0.0.1", server.port)))
        clients[-1].sendall([b"", b"GET /met", b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 500,
                             b"\xff\0garbage\r\n\r\n"][i % 4])
    holder = island.holder()
    assert server.having("balance_bytes", pid=holder.pid).value("process_open_fds") < 80
    assert server.stop() == 0


def test_http_conventions(island):
    connection = http.client.HTTPConnection("127.0.0.1", island.serve().port)
    for method, path, status in [("GET", "/metrics?x=1", 200), ("HEAD", "/metrics", 200),
                                 ("GET", "/", 200), ("GET", "/../etc/passwd", 404),
                                 ("POST", "/metrics", 405)]:
        connection.request(method, path)
        response = connection.getresponse()
        assert response.status == status
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert (b"accountd_build_info" in response.read()) == (path == "/metrics?x=1")


def test_without_root_it_shows_what_it_may_and_says_so(island, public_dir):
    binary = shutil.copy(program("fleet/holder"), public_dir)
    own = island.holder(shim=public_dir / SHIM.name, prefix=AS_NOBODY, binary=binary)
    other = island.holder(holding=20 * MIB)
    server = island.serve("--match", "holder", prefix=AS_NOBODY, binary=public_dir / "accountd")
    metrics = server.having("ledger_live_bytes", pid=own.pid)
    assert metrics.value("balance_bytes", pid=own.pid) > 0
    assert metrics.value("balance_bytes", pid=other.pid) is None
    assert metrics.value("rss_bytes", pid=other.pid) > 20 * MIB
    assert metrics.value("collector_privileged") == 0
    assert "without root" in server.log.read_text()


def system_calls(names):
    """Those of a SystemCallFilter= list, as systemd expands it."""
    listing = run("systemd-analyze", "syscall-filter").stdout
    groups = {name: re.findall(r"^ +([@\w-]+)$", members, re.M)
              for name, members in re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.M)}

    def expand(name):
        return set().union(*map(expand, groups[name])) if name in groups else {name}
    return set().union(*map(expand, names.split()))


def test_the_units_capabilities_and_system_calls_suffice(island, public_dir):
    unit = (ROOT / "user/fleet/accountd.service").read_text()
    allowed, denied = map(system_calls, re.findall(r"^SystemCallFilter=~?(.*)", unit, re.M))
    names = re.search(r"^AmbientCapabilities=(.*)", unit, re.M)[1]
    granted = names.lower().replace("cap_", "+").replace(" ", ",")
    shimmed, plain = island.holder(), island.holder(shim=None)
    server = island.serve("--match", "holder", binary=public_dir / "accountd",
                          prefix=[*AS_NOBODY, "--inh-caps", granted, "--ambient-caps", granted,
                                  "strace", "-f", "-o", public_dir / "calls"])
    server.having("ledger_live_bytes", pid=shimmed.pid)
    assert server.having("allocator_bytes", pid=plain.pid).value("collector_privileged") == 1
    made = set(re.findall(r"^\d+ +(\w+)\(", (public_dir / "calls").read_text(), re.M))
    assert "pidfd_open" in made and made - (allowed - denied) <= {"bpf"}  # refused: no probes


def test_processes_past_the_descriptor_limit_are_counted(island):
    island.start("bash", "-c", "for _ in {1..60}; do sleep 1d & done; echo; wait").stdout.readline()
    server = island.serve(prefix=["prlimit", "--nofile=160"])
    metrics = server.until(lambda metrics: metrics.value("collector_unwatched_processes"),
                           "the count")
    assert len(metrics.select("rss_bytes")) + metrics.value("collector_unwatched_processes") == 63


def test_churn_leaves_no_descriptor_or_memory_behind(island):
    """The collector runs under the shim, and so reports its own heap."""
    server = Server(island, "--interval", "20ms", prefix=["env", f"LD_PRELOAD={SHIM}"])

    def after_a_wave():
        wave = island.start("bash", "-c", "exec 3<&0; for _ in {1..100}; do "
                            "LD_PRELOAD=$0 cat <&3 & done; wait", SHIM)
        server.until(lambda metrics: len(metrics.select("balance_bytes", comm="cat")) == 100,
                     "the wave")
        wave.stdin.close()
        server.until(lambda metrics: len(metrics.select("rss_bytes")) == 2, "the wave to end")

    def least_use():
        scrapes = [server.scrape() for _ in range(10)]
        return (min(metrics.value("process_open_fds") for metrics in scrapes),
                min(metrics.value("balance_bytes", comm="accountd") for metrics in scrapes))

    # A leak shows in every round. The collector's own history and tables grow only in some.
    after_a_wave()
    rounds = [least_use()]
    for _ in range(5):
        for _ in range(4):
            after_a_wave()
        rounds.append(least_use())
        (descriptors, heap_bytes), now = rounds[-2:]
        if now[0] <= descriptors and now[1] < heap_bytes + 400 * 32:
            return
    pytest.fail(f"descriptors and heap after each 400 processes: {rounds}")


def test_a_port_alone_means_loopback_and_a_taken_one_is_an_error(island):
    server = island.serve("--listen", "0")
    assert "http://127.0.0.1:" in server.log.read_text()
    assert "accountd_build_info" in fetch(server.url + "/metrics")
    done = island.run(ACCOUNTD, "serve", "--listen", f":{server.port}", status=3)
    assert f"cannot listen on 127.0.0.1:{server.port}: Address already in use" in done.stderr


@pytest.mark.parametrize("argv", [
    ["serve", "--listen", "localhost"], ["serve", "--listen", "127.0.0.1:65536"],
    ["serve", "--listen", "::1:80"], ["serve", "--match", "("], ["serve", "--max-processes", "0"],
    ["serve", "9000"], ["top", "--sort", "size"], ["top", "--group", "user"],
    ["top", "--cgroup", ""], ["top", "redis"]], ids=" ".join)
def test_bad_usage_names_the_cause(argv):
    assert f"'{argv[-1]}'" in accountd(*argv, status=2).stderr
