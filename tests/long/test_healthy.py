"""Ten real programs that are healthy and busy raise no finding of growth once they are warm."""

import contextlib
import glob
import http.client
import itertools
import os
import pathlib
import random
import shutil
import socket
import sys
import tempfile
import time

import pytest

from diagnosis.corpus import Watch, label, side_by_side
from harness import AS_NOBODY, ROOT, Redis, free_port, preloading, program, run, wait_for
from real.test_programs import NGINX_CONF, listening

SAMPLES = ROOT / "tests/diagnosis/samples"
UNPRIVILEGED = AS_NOBODY if os.geteuid() == 0 else []
# In readings, of which there are five a second. HEALTHY_READINGS=3000 makes a soak of it.
WARM_UP, JUDGED = 100, int(os.environ.get("HEALTHY_READINGS", 100))
# On a busy machine the readings come sooner than the load that warms a program up.
WARM_UP_STEPS = 600
# A store is filled at once, so that filling is a small part of the watch however slow the rest is.
FILLING_KEYS = 7500


def redis(folder):
    server = Redis(folder)
    return [*server.argv, "--maxmemory", "20mb", "--maxmemory-policy", "allkeys-lru"], talker(
        server.port, lambda key, value: b"SET %d %s\r\nGET %d\r\n" % (key, value, key - 1),
        b"PING\r\n", b"+PONG")


def memcached(folder):
    port = free_port()
    return ["memcached", "-l", "127.0.0.1", "-p", port, "-m", 16, "-u", "nobody"], talker(
        port, lambda key, value: b"set %d 0 0 %d\r\n%s\r\n" % (key, len(value), value),
        b"version\r\n", b"VERSION")


def talker(port, request, ping, pong):
    """A client that stores values of many sizes under ever new keys. It reads every reply, since
    those that it left would pile up in the server."""
    def load(watch):
        wait_for(lambda: listening(port), "the server")
        with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as out:
            for first in itertools.count(1, 50):
                client.sendall(b"".join(request(key, b"x" * random.randrange(1, 8000))
                                        for key in range(first, first + 50)) + ping)
                assert any(line.startswith(pong) for line in out)
                time.sleep(0.03 if first > FILLING_KEYS else 0)
                yield
    return load


def nginx(folder):
    port = free_port()
    # With reuseport each worker gets a socket, and a lone process would accept on only one.
    (folder / "nginx.conf").write_text(
        "master_process off;" + NGINX_CONF.format(port=port).replace(" reuseport", ""))
    (folder / "page").write_text("".join(f"line {number}\n" for number in range(1000)))

    def load(watch):
        wait_for(lambda: listening(port), "nginx")
        for path in itertools.cycle(["/page", "/proxy/page", "/missing"]):
            client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            with contextlib.closing(client):
                client.request("GET", path, headers={"Accept-Encoding": "gzip"})
                client.getresponse().read()
            time.sleep(0.01)
            yield

    return [shutil.which("nginx") or "/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e",
            "error.log"], load


def typist(*lines):
    """A client that types at the program: the first line once, and the others again and again."""
    def load(watch):
        for line in itertools.chain(lines[:1], itertools.cycle(lines[1:])):
            print(line, file=watch.program.stdin, flush=True)
            time.sleep(0.03)
            yield
    return load


def listener(watch):
    """For a program that drives itself, and prints a line at each step."""
    return iter(watch.program.stdout.readline, "")


def quietly(*argv):
    return ["sh", "-c", 'exec "$@" >/dev/null', "sh", *argv]


def postgres(folder):
    """One backend, in single-user mode. Its shared buffers fill while it warms up."""
    tools = pathlib.Path(max(glob.glob("/usr/lib/postgresql/*/bin")))
    run(*UNPRIVILEGED, tools / "initdb", "--no-sync", "-D", folder / "data", cwd=folder)
    return quietly(*UNPRIVILEGED, tools / "postgres", "--single", "-F", "-B", 512, "-D",
                   folder / "data", "postgres"), typist(
        "create table t as select n, md5(n::text) as v from generate_series(1, 3000) n",
        "update t set v = md5(v) where n % 20 = 0", "select * from t order by v limit 5",
        "select left(v, 2), count(*) from t group by 1", "vacuum t")


def sqlite(folder):
    """In memory, the database itself would creep up for minutes."""
    return quietly("sqlite3", folder / "db"), typist(
        "pragma synchronous=off; create table t(n integer primary key, v); create index i on t(v);",
        "replace into t select abs(random()) % 5000, randomblob(abs(random()) % 900) "
        "from generate_series(1, 200);", "select count(*), max(v) from t;")


def jq(folder):
    return quietly("jq", "[range(.) | {n: ., s: tostring}] | group_by(.n % 7) | length"), typist(
        "10", "500", "2000", "100")


PROGRAMS = {
    "redis": redis, "memcached": memcached, "nginx": nginx, "postgres": postgres,
    "sqlite": sqlite, "jq": jq,
    "python": lambda folder: ([sys.executable, SAMPLES / "busy.py"], None),
    "perl": lambda folder: (["perl", SAMPLES / "busy.pl"], None),
    "node": lambda folder: (["node", "--max-semi-space-size=2", "--max-old-space-size=32",
                             SAMPLES / "busy.js"], listener),
    "java": lambda folder: (["java", "-Xms32m", "-Xmx32m", "-cp", program("diagnosis"), "Busy"],
                            listener),
}
CASES = [(name, way) for name in PROGRAMS for way in ("shim", "outside")]


def watch_warm(unused, name, way):
    """The readings after the warm-up."""
    with tempfile.TemporaryDirectory() as directory:
        folder = pathlib.Path(directory)
        folder.chmod(0o777)
        argv, load = PROGRAMS[name](folder)
        with Watch(folder, argv, preloading(), way) as watch:
            steps = load(watch) if load else iter(lambda: time.sleep(0.2), True)
            warm = WARM_UP
            for step in itertools.count():
                if load and step <= WARM_UP_STEPS:
                    warm = max(WARM_UP, len(watch.readings))
                if len(watch.readings) >= warm + JUDGED:
                    return watch.readings[warm:]
                next(steps)
                assert watch.program.poll() is None, "it ended"
                watch.read()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(watch_warm, tmp_path_factory.mktemp("healthy"), CASES)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_no_finding_of_growth_once_warm(outcomes, case):
    readings = outcomes[case].result()
    print(readings[-1]["verdict"], readings[-1]["finding"])
    assert readings[-1]["ledger"]
    assert not [finding["message"] for reading in readings for finding in reading["findings"]
                if finding["growth_bytes_per_s"]]
