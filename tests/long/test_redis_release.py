"""The remedy that only a Redis with its own jemalloc can apply."""

import pytest

from diagnosis.corpus import Watch, causes
from harness import Redis, preloading, run


@pytest.fixture
def server(tmp_path):
    run("micromamba", "create", "--yes", "--prefix", tmp_path / "env", "--channel", "conda-forge",
        "redis-server", timeout=600)
    return tmp_path / "env/bin/redis-server"


def test_active_defragmentation_ends_the_finding(server, tmp_path):
    redis = Redis(tmp_path)
    with Watch(tmp_path, [server, *redis.argv[1:]], preloading()) as watch:
        redis.wait()
        redis.call("debug", "populate", 60000, "key", 1000)
        redis.call("eval", "for i = 0, 59999 do if i % 4 > 0 then "
                           "redis.call('del', 'key:' .. i) end end", 0)
        before = watch.until(lambda reading: causes(reading)[:1] == ["fragmentation"])
        assert "CONFIG SET activedefrag yes" in before["remedy"], before["finding"]
        redis.call("config", "set", "activedefrag", "yes", "active-defrag-ignore-bytes", "1mb")
        after = watch.until(lambda reading: reading["verdict"] == "steady", timeout=120)
        assert after["verdict"] == "steady" and after["rss_bytes"] < 0.7 * before["rss_bytes"]
