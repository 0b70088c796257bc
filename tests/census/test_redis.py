"""A real Redis, filled and then mostly emptied, against INFO memory and MEMORY PURGE."""

import pytest

from census.shapes import NO_DECAY, census, rollup
from harness import MIB, SHIM, preloading

KEYS = 100_000
KEEP_A_TENTH = f"for i = {KEYS // 10}, {KEYS - 1} do redis.call('DEL', 'key:' .. i) end"


def test_the_ledger_agrees_with_redis(redis, spawn):
    server = spawn(*redis.argv, "--jemalloc-bg-thread", "no", env=preloading(SHIM, **NO_DECAY))
    redis.wait()
    assert redis.call("debug", "populate", KEYS, "key", 1000) == "OK"
    redis.call("eval", KEEP_A_TENTH, 0)
    assert redis.call("dbsize") == str(KEYS // 10)

    ledger, before = census(server.pid), rollup(server.pid, "Anonymous")
    in_use = ledger["live_bytes"] + ledger["untouched_bytes"] + ledger["rounding_bytes"]
    assert ledger["allocator"] == "jemalloc"
    assert in_use == pytest.approx(redis.memory("used_memory"), abs=2 * MIB)
    assert ledger["live_bytes"] + ledger["slack_bytes"] == pytest.approx(
        redis.memory("allocator_active"), abs=3 * MIB)
    assert ledger["rss_bytes"] == pytest.approx(redis.memory("used_memory_rss"), abs=2 * MIB)

    assert redis.call("memory", "purge") == "OK"
    returned = before - rollup(server.pid, "Anonymous")
    assert returned > 64 * MIB
    assert returned == pytest.approx(ledger["trimmable_bytes"], abs=0.03 * returned + 2 * MIB)
    assert census(server.pid)["retained_bytes"] < 2 * MIB
