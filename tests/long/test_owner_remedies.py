"""What the owner of a script, a runtime or a server is told to do is done, and the finding goes."""

import socket
import sys

import pytest

from diagnosis.corpus import Watch, causes, label, side_by_side
from harness import MIB, Redis, preloading
from runtimes.oracles import build_go, java_argv

# Each script has a place for the change.
RUBY = "kept = []; loop { 300.times { kept << 'x' * 1000 }; %s; sleep 0.03 }"
PHP = ("$log = []; for (;;) { for ($i = 0; $i < 200; $i++) $log[] = str_repeat('x', 1000); "
       "%s usleep(30000); }")
PHP_BURST = ("$rows = []; for ($i = 0; $i < 600000; $i++) $rows[] = str_repeat('x', 100); "
             "$rows = null; %s sleep(600);")
PERL = ("use Scalar::Util 'weaken'; while (1) { for (1 .. 200) { my $node = {text => 'x' x 1000}; "
        "$node->{self} = $node; %s } select undef, undef, undef, 0.03 }")
LUA = ("local kept, n = {}, 0 while true do for i = 1, 200 do n = n + 1 "
       "kept[n] = string.rep('x', 1000) .. n %s end os.execute('sleep 0.03') end")
NODE = ("const slots = []; const churn = count => { for (let i = 0; i < count; i++) "
        "slots[i % 1e5] = { i }; }; churn(3e7); setInterval(churn, 50, 1e5);")
SOCKETS = """
import socket, time
listener, ends = socket.create_server(("127.0.0.1", 0), backlog=100), []
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
for _ in range(40):
    ends.append(socket.create_connection(listener.getsockname()))
    ends[-1].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, %d) if %d else None
    ends[-1].send(bytes(1 << 22), socket.MSG_DONTWAIT)
time.sleep(600)
"""
G1 = ["-XX:+UseG1GC", "-Xms16m", "-Xmx1g", "-XX:TieredStopAtLevel=1"]


def script(*argv, change):
    return [*argv[:-1], argv[-1] % ""], [*argv[:-1], argv[-1] % change]


# The words that accountd must say, and the command before and after they are heeded.
CASES = {
    "ruby": ("ObjectSpace", *script("ruby", "-e", RUBY, change="kept.shift while kept.size > 900")),
    "php": ("a static array, a log", *script("php", "-d", "memory_limit=-1", "-r", PHP,
                                             change="$log = array_slice($log, -900);")),
    "php-burst": ("gc_mem_caches()", *script("php", "-r", PHP_BURST, change="gc_mem_caches();")),
    "perl": ("weaken", *script("perl", "-e", PERL, change="weaken $node->{self}")),
    "lua": ("a table with no limit", *script("lua5.4", "-e", LUA, change="kept[n - 900] = nil")),
    "v8": ("Lower --max-semi-space-size",
           *(["node", f"--max-semi-space-size={mib}", "-e", NODE] for mib in (64, 8))),
    "go": ("Set GOMEMLIMIT", ["./subject", "burst"],
           ["env", "GOMEMLIMIT=16MiB", "./subject", "burst"]),
    "g1": ("-XX:G1PeriodicGCInterval", java_argv("burst", options=G1),
           java_argv("burst", options=[*G1, "-XX:G1PeriodicGCInterval=1000"])),
    "send-buffers": ("SO_SNDBUF", *([sys.executable, "-c", SOCKETS % (size, size)]
                                    for size in (0, 8192))),
}


def says(words):
    return lambda reading: any(words in f"{each['message']} {each['remedy']}"
                               for each in reading["findings"]) or words in reading["finding"]


def held_bytes(reading):
    return (reading["rss_anon_bytes"] or 0) + (reading["outside_rss"]["socket_bytes"] or 0)


def heed(folder, name):
    """The changed program runs for as long, and must then be steady on half the memory."""
    words, before, after = CASES[name]
    folder.mkdir()
    if name == "go":
        build_go(folder)
    with Watch(folder, before, preloading()) as watch:
        ill = watch.until(lambda each: says(words)(each) and held_bytes(each) > 80 * MIB, 1, 180)
        assert any(map(says(words), watch.readings)), ill["finding"]

    def is_well(reading):
        return (reading["time_s"] > ill["time_s"] and reading["verdict"] == "steady" and
                held_bytes(reading) < held_bytes(ill) / 2 and
                set(causes(reading)) <= {"spike", "mapped-files"})

    (folder / "log").unlink()
    with Watch(folder, after, preloading()) as watch:
        last = watch.until(is_well, timeout=ill["time_s"] + 180)
        assert is_well(last), (held_bytes(last), held_bytes(ill), last["finding"])


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(heed, tmp_path_factory.mktemp("owners"), [(name,) for name in CASES])


@pytest.mark.parametrize("case", [(name,) for name in CASES], ids=label)
def test_the_remedy_works(outcomes, case):
    outcomes[case].result()


def test_script_flush_returns_what_redis_kept_of_scripts(tmp_path):
    redis = Redis(tmp_path)
    with Watch(tmp_path, redis.argv, preloading()) as watch:
        redis.wait()
        empty = redis.memory("used_memory")
        with socket.create_connection(("127.0.0.1", redis.port)) as client:
            def evaluate_anew(reading):
                client.sendall(b"EVAL return(%d)--%s 0\r\n" % (len(watch.readings), b"x" * 60000))
                return client.recv(100) and says("SCRIPT FLUSH")(reading)

            watch.until(evaluate_anew, 1, 180)
        assert any(map(says("SCRIPT FLUSH"), watch.readings))
        grown = redis.memory("used_memory") - empty
        redis.call("script", "flush", "sync")
        assert redis.memory("used_memory") - empty < grown / 2
        assert "heap-growth" not in causes(watch.until(lambda each: not causes(each)))
