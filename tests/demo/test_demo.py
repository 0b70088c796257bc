import os
import re
import shutil

from harness import AS_NOBODY, ROOT, run


def test_the_demo_tells_its_story_without_root(public_dir):
    script = shutil.copy(ROOT / "tests/demo/redis-story", public_dir)
    done = run(*(AS_NOBODY if os.geteuid() == 0 else []), script, public_dir / "accountd",
               public_dir / "demo", cwd=public_dir, env={**os.environ, "DEMO_KEYS": "90000"})

    assert re.findall(r"verdict: (\S+)", done.stdout) == ["heap-growth", "retention", "steady"]
    assert "would return at most" in done.stdout
    for name in "redis.html", "redis.svg":
        assert str(public_dir / "demo" / name) in done.stdout
        assert "emptied" in (public_dir / "demo" / name).read_text()
