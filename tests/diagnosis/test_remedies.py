"""Each setting or call that a remedy names is applied, and must save what the remedy said.

The remedies that change code are applied by the twins of test_incidents.py.
"""

import itertools
import re
import socket
import threading
import time

import pytest

from census.shapes import rollup
from diagnosis.corpus import (HEALTHY_FOR, Watch, causes, has_huge_pages, incident, is_healthy,
                              label, side_by_side)
from harness import MIB, Redis, free_port, needs_root, preloading, program, wait_for
from real.test_programs import listening

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

# The incident, its allocator, the way it is watched, the cause, and the words of the remedy that
# are applied: a setting, a call, or else the change that the program makes when it is `fixed`.
CASES = [
    ("burst", "glibc", "shim", "retention", "malloc_trim"),
    ("burst", "glibc", "outside", "retention", "malloc_trim"),
    ("arenas", "glibc", "shim", "retention", "MALLOC_ARENA_MAX="),
    ("arenas", "glibc", "outside", "retention", "malloc_trim"),
    ("arena-tops", "glibc", "shim", "retention", "MALLOC_MMAP_THRESHOLD_="),
    ("arena-tops", "glibc", "outside", "retention", "MALLOC_MMAP_THRESHOLD_="),
    ("burst", "jemalloc", "shim", "retention", "MALLOC_CONF="),
    ("burst", "jemalloc", "outside", "retention", "arena.4096.purge"),
    ("burst", "prefixed", "outside", "retention", "JE_MALLOC_CONF="),
    ("burst", "prefixed", "shim", "retention", "arena.4096.purge"),
    ("thread-caches", "jemalloc", "shim", "thread-caches", "MALLOC_CONF="),
    ("thread-caches", "jemalloc", "outside", "thread-caches", "thread.tcache.flush"),
    ("small-caches", "glibc", "shim", "thread-caches", "GLIBC_TUNABLES="),
    ("burst", "tcmalloc", "shim", "retention", "TCMALLOC_AGGRESSIVE_DECOMMIT="),
    ("burst", "tcmalloc", "shim", "retention", "MallocExtension_ReleaseFreeMemory"),
    ("burst", "mimalloc", "shim", "retention", "MIMALLOC_PURGE_DELAY="),
    ("lazy-free", "glibc", "outside", "lazy-free", "MADV_DONTNEED"),
    ("burst", "jemalloc", "outside", "lazy-free", "MALLOC_CONF="),
]
if has_huge_pages():
    CASES += [("huge-pages", "glibc", "shim", "huge-pages", "PR_SET_THP_DISABLE")]

CALLS = {"malloc_trim", "arena.4096.purge", "MallocExtension_ReleaseFreeMemory"}
MUZZY = {"MALLOC_CONF": "background_thread:true,dirty_decay_ms:100,muzzy_decay_ms:-1"}


def promised(remedy, words):
    """The first saving that the remedy names after these words."""
    number, unit = re.search(r"about ([\d.]+) (\w+)", remedy[remedy.index(words):]).groups()
    return float(number) * UNITS[unit]


def settings_of(remedy, present):
    """The variables of the remedy's first sentence that has any. MALLOC_CONF is added to."""
    sentence = next(each for each in re.split(r"\. ", remedy) if "=" in each)
    found = dict(re.findall(r"\b([A-Z_]+)=([\w:,.=]*\w)", sentence))
    return {**present, **{name: ",".join(filter(None, [present.get(name), value]))
                          for name, value in found.items()}}


def anonymous(pid):
    return rollup(pid, "Anonymous")


def saving(pid, before, expected):
    """How far memory falls. It is read once it is low enough and at rest, or else after a while."""
    deadline, last = time.monotonic() + 30, None
    while time.monotonic() < deadline:
        now = anonymous(pid)
        if now == last and before - now >= 0.85 * expected - 3 * MIB:
            break
        last = now
        time.sleep(0.5)
    return before - anonymous(pid)


def diagnosis(watch, cause):
    """The remedy, once it has stopped changing and its ledger has caught up with the program."""
    last = watch.until(lambda reading: causes(reading)[:1] == [cause] and reading["ledger"] and
                       reading["ledger"]["rss_bytes"] > 0.95 * reading["rss_bytes"] and
                       reading["remedy"] == watch.readings[-1]["remedy"])
    assert causes(last)[:1] == [cause], last["finding"]
    return last["remedy"]


def apply_remedy(folder, name, allocator, way, cause, words):
    present = MUZZY if (name, cause) == ("burst", "lazy-free") else {}
    if name == "thread-caches":
        present = {"MALLOC_CONF": "dirty_decay_ms:0"}
    with incident(folder, name, allocator, way, **present) as watch:
        assert watch.program.stdout.readline() == "ready\n"
        remedy = diagnosis(watch, cause)
        assert words in remedy
        expected, before = promised(remedy, words), anonymous(watch.pid)
        if words in CALLS:
            watch.tell(words)
            saved = saving(watch.pid, before, expected)
            return expected, saved, watch.until(lambda reading: cause not in causes(reading))

    change, settings = ([], settings_of(remedy, present)) if "=" in words else (["fixed"], present)
    with incident(folder / "after", name, allocator, way, *change, **settings) as watch:
        last = watch.until(lambda reading: reading["verdict"] == "steady" and
                           cause not in causes(reading))
        return expected, saving(watch.pid, before, expected), last


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(apply_remedy, tmp_path_factory.mktemp("remedies"), CASES)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_the_remedy_saves_what_it_says(outcomes, case):
    expected, saved, last = outcomes[case].result()
    print(f"promised {expected / MIB:.1f} MiB, saved {saved / MIB:.1f} MiB")
    assert expected > 16 * MIB and abs(saved - expected) <= 0.15 * saved + 3 * MIB
    assert case[3] not in causes(last), last["finding"]


@needs_root
def test_locked_memory_is_not_promised_to_a_trim(tmp_path):
    with incident(tmp_path, "locked", "glibc", "outside") as watch:
        remedy, before = diagnosis(watch, "retention"), anonymous(watch.pid)
        assert "Do without mlockall" in remedy and "about" not in remedy
        watch.tell("malloc_trim")
        assert before - anonymous(watch.pid) < MIB


def spool(folder, word):
    """The spool is a tmpfs that only the program sees, and that goes with it."""
    script = 'mount -t tmpfs spool /dev/shm && exec "$@"'
    if word == "shared":
        script = script.replace("exec", "{ for i in 1 2; do mkdir /dev/shm/$i; "
                                'SPOOL=/dev/shm/$i "$@" & done; } && exec')
    argv = ["unshare", "--mount", "sh", "-c", script, "-", program("diagnosis/incident"), "spool"]
    fix = [word] if word in ("fixed", "otherwise") else []
    with Watch(folder, [*argv, *fix], preloading(SPOOL="/dev/shm")) as watch:
        if word == "shared":
            return watch.until(lambda reading: "files on tmpfs grew" in reading["finding"])
        if fix:
            return watch.until(is_healthy, HEALTHY_FOR)
        return watch.until(lambda reading: causes(reading) == ["open-files"])


@needs_root
def test_files_that_are_closed_and_left_on_tmpfs_are_found(tmp_path):
    done = side_by_side(spool, tmp_path, [("alone",), ("shared",), ("fixed",), ("otherwise",)])
    found, shared, deleted, on_disk = (each.result() for each in done.values())
    assert causes(found) == ["open-files"] and found["verdict"] == "non-heap-growth"
    assert "files in /dev/shm" in found["finding"] and "an inference" in found["finding"]
    assert is_healthy(shared) and "files on tmpfs grew" in shared["finding"]
    assert is_healthy(deleted) and is_healthy(on_disk)


@needs_root
def test_locked_memory_is_not_promised_to_a_purge(tmp_path):
    with incident(tmp_path, "locked", "jemalloc", "outside",
                  MALLOC_CONF="dirty_decay_ms:0") as watch:
        assert "mlockall" in diagnosis(watch, "retention")
    with incident(tmp_path / "after", "locked", "jemalloc", "outside", "fixed",
                  MALLOC_CONF="dirty_decay_ms:0") as watch:
        assert watch.until(lambda reading: reading["verdict"] == "steady")["verdict"] == "steady"


def test_a_built_in_allocator_is_not_sent_to_accountd_run(tmp_path, monkeypatch):
    # The probes, which would name the code, then decline.
    monkeypatch.setenv("ACCOUNTD_PROBE_LINKS", "perf")
    with incident(tmp_path, "leak", "prefixed", "outside") as watch:
        last = watch.until(lambda reading: "libaccountd.a" in (reading["remedy"] or ""))
    assert "libaccountd.a" in last["remedy"] and "accountd run" not in last["remedy"]


def fill(redis, keys):
    redis.call("debug", "populate", keys, "key", 1000)


def delete(redis, keys, condition):
    redis.call("eval", f"for i = 0, {keys - 1} do if {condition} then "
                       "redis.call('del', 'key:' .. i) end end", 0)


def purge_redis(redis, watch):
    redis.call("config", "set", "jemalloc-bg-thread", "no")
    fill(redis, 60000)
    delete(redis, 60000, "i > 3000")
    # Deleting leaves RSS as it is, so only this tells a ledger that was taken halfway through.
    most = redis.memory("used_memory") + 2 * MIB
    watch.until(lambda each: each["ledger"] and each["ledger"]["live_bytes"] < most and
                each["ledger"]["rss_bytes"] > 4 * most, times=1)
    remedy, before = diagnosis(watch, "retention"), anonymous(watch.pid)
    expected = promised(remedy, "MEMORY PURGE")
    redis.call("memory", "purge")
    saved = saving(watch.pid, before, expected)
    assert abs(saved - expected) <= 0.15 * saved + 3 * MIB
    assert "retention" not in causes(watch.until(lambda each: "retention" not in causes(each)))


def let_redis_purge(redis, watch):
    redis.call("config", "set", "jemalloc-bg-thread", "no")
    fill(redis, 60000)
    delete(redis, 60000, "i > 3000")
    assert "CONFIG SET jemalloc-bg-thread yes" in diagnosis(watch, "retention")
    redis.call("config", "set", "jemalloc-bg-thread", "yes")
    assert is_healthy(watch.until(is_healthy))


def restart_redis(redis, watch):
    fill(redis, 60000)
    delete(redis, 60000, "i % 4 > 0")
    assert "Restart it" in diagnosis(watch, "fragmentation")
    assert "Active defragmentation" in redis.call("config", "set", "activedefrag", "yes")
    redis.call("shutdown", "save")
    watch.program.wait(60)
    with Watch(watch.folder / "after", redis.argv, watch.env) as again:
        assert is_healthy(again.until(is_healthy))
        assert redis.call("dbsize") == "15000"


def bound_redis(redis, watch):
    watch.start("redis-cli", "-p", redis.port, "-r", 3000, "-i", 0.05, "eval",
                "local n = redis.call('incr', 'n') "
                "redis.call('set', n, string.rep('x', 200000))", 0)
    assert "CONFIG SET maxmemory" in diagnosis(watch, "heap-growth")
    redis.call("config", "set", "maxmemory", redis.memory("used_memory"),
               "maxmemory-policy", "allkeys-lru")
    assert is_healthy(watch.until(is_healthy, times=10))


def drop_subscriber(redis, watch):
    redis.call("config", "set", "client-output-buffer-limit", "pubsub 0 0 0")
    with socket.create_connection(("127.0.0.1", redis.port)) as subscriber:
        subscriber.sendall(b"SUBSCRIBE news\r\n")
        watch.start("redis-cli", "-p", redis.port, "-r", 3000, "-i", 0.05, "eval",
                    "redis.call('publish', 'news', string.rep('x', 200000))", 0)
        last = watch.until(lambda each: "client-output-buffer-limit" in (each["remedy"] or ""))
        assert "client-output-buffer-limit" in last["remedy"], last["finding"]
        redis.call("config", "set", "client-output-buffer-limit", "pubsub 4mb 0 0")
        last = watch.until(lambda each: "heap-growth" not in causes(each), times=10)
        assert "heap-growth" not in causes(last)


def try_redis(folder, name):
    redis = Redis(folder)
    env = preloading() if name == "background" else preloading(MALLOC_CONF="dirty_decay_ms:-1")
    with Watch(folder, redis.argv, env) as watch:
        redis.wait()
        REDIS[name](redis, watch)


REDIS = {"purge": purge_redis, "restart": restart_redis, "maxmemory": bound_redis,
         "subscriber": drop_subscriber, "background": let_redis_purge}


def test_redis_is_given_its_own_commands(tmp_path):
    for outcome in side_by_side(try_redis, tmp_path, [(name,) for name in REDIS]).values():
        outcome.result()


def test_memcached_is_given_its_own_limit(tmp_path):
    port, keys = free_port(), itertools.count()
    argv = ["memcached", "-l", "127.0.0.1", "-p", port, "-m", 4096, "-u", "root"]
    done = threading.Event()

    def store():
        with socket.create_connection(("127.0.0.1", port)) as client:
            while not done.wait(0.05):
                client.sendall(b"set %d 0 0 200000 noreply\r\n%s\r\n" % (next(keys), bytes(200000)))

    with Watch(tmp_path, argv, preloading(), "shim") as watch:
        wait_for(lambda: listening(port), "the server")
        writer = threading.Thread(target=store)
        writer.start()
        try:
            last = watch.until(lambda each: "cache_memlimit" in (each["remedy"] or ""), times=1)
            assert "cache_memlimit" in last["remedy"]
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(b"cache_memlimit 8\r\n")
                assert client.recv(16) == b"OK\r\n"
            assert is_healthy(watch.until(is_healthy, times=1))
        finally:
            done.set()
            writer.join()
