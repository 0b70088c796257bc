"""A real PostgreSQL as one tree, in which one backend of sixteen piles up prepared statements."""

import glob
import itertools
import signal
import threading

import pytest

from groups.trees import Watch, children, rollup_bytes
from harness import AS_NOBODY, free_port, needs_root, run, wait_for

BINARIES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")


@needs_root
def test_the_backend_that_grows_is_named(spawn, public_dir, tmp_path):
    data, port = public_dir / "data", free_port()
    run(*AS_NOBODY, f"{BINARIES}/initdb", "--no-sync", "-A", "trust", "-U", "me", data, cwd="/")
    server = spawn(*AS_NOBODY, f"{BINARIES}/postgres", "-D", data, "-p", port, "-k", public_dir,
                   "-h", "127.0.0.1", "-F", "-c", "autovacuum=off", cwd="/")
    psql = [f"{BINARIES}/psql", "-XqAt", "-h", "127.0.0.1", "-p", port, "-U", "me", "postgres"]
    wait_for(lambda: run(*psql, "-c", "SELECT 1", status=None).returncode == 0, "PostgreSQL")
    run(*psql, "-c", "CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 300000) n")

    def ask(client, sql):
        print(sql, file=client.stdin, flush=True)
        return client.stdout.readline()

    clients = [spawn(*psql) for _ in range(16)]
    backends = [int(ask(client, "SELECT pg_backend_pid() FROM (SELECT count(*) FROM t) c;"))
                for client in clients]
    enough = threading.Event()

    def prepare():
        for batch in itertools.takewhile(lambda _: not enough.wait(0.05), itertools.count()):
            ask(clients[6], "".join(f"PREPARE s{batch}_{n} AS SELECT * FROM t WHERE n = {n};"
                                    for n in range(15)) + "SELECT 1;")

    preparer = threading.Thread(target=prepare)
    preparer.start()
    watch = Watch(spawn, tmp_path, "--pid", server.pid, "--tree")
    try:
        finding, = watch.wait("SELECT finding FROM groups WHERE verdict = 'heap-growth'")[0]
    finally:
        enough.set()
        preparer.join()
    assert f"{backends[6]} (postgres: me postgres 127.0.0.1" in finding

    pids = [server.pid, *children(server.pid)]
    true_bytes = sum(rollup_bytes(pid, "Pss") for pid in pids)
    watch.wait(f"SELECT 1 FROM groups WHERE abs(pss_bytes - {true_bytes}) < {true_bytes} * 0.03")
    group = watch.stop()
    assert group["pss_bytes"] == pytest.approx(true_bytes, rel=0.03)
    assert [member["pid"] for member in group["members"] if member["differs"]] == [backends[6]]
    server.send_signal(signal.SIGQUIT)
    server.wait(60)
