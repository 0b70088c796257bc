"""What needs no cgroup of its own. The rest is in tests/long/test_cgroups.py."""

import pytest

from harness import accountd, processes


@pytest.mark.parametrize("argv, status, said", [
    (["--cgroup", " "], 2, "a unit's name"),
    (["--cgroup", "a", "--cgroup", "b"], 2, "one cgroup"),
    (["--cgroup", "a", "b"], 2, "unexpected 'b'"),
    (["--duration", "1s", "--cgroup=no-such-unit.service"], 3, "goes by 'no-such-unit.service'"),
])
def test_what_names_no_one_cgroup_is_refused(argv, status, said):
    assert said in accountd(*argv, status=status).stderr


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("sleep 0.3; kill -9 $$", 137)])
def test_an_ordinary_end_is_no_oom_kill(tmp_path, script, status):
    done = accountd("run", "--summary", tmp_path / "s", "--", "sh", "-c", script, status=status)
    assert processes(tmp_path / "s")[0]["oom_killed"] is not True
    assert "OOM" not in done.stderr
