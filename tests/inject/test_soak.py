"""Injects again and again into programs that do everything at once. See `make soak-inject`."""

import os
import random
import re
import select
import signal
import subprocess
import time

from harness import ACCOUNTD, JEMALLOC, accountd, needs_root, preloading, program
from inject.injecting import LEAKY, ask, has_shim, injectors_of, start

INJECTIONS = int(os.environ.get("INJECTIONS", 24))
PER_PROCESS = 3  # the first loads the shim, and the others find it there
ALLOCATORS = [None, JEMALLOC, "libtcmalloc_minimal.so.4", "libmimalloc.so"]


def kill_part_way(collector, chance):
    """Kills it at some moment after it has started its injector, and half the time that too."""
    while collector.poll() is None and not (injectors := injectors_of(collector.pid)):
        time.sleep(0.001)
    handle = os.pidfd_open(injectors[0])
    time.sleep(chance.uniform(0, 0.08))
    if chance.random() < 0.5:
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    collector.kill()
    assert select.select([handle], [], [], 60)[0], "the injector hangs"
    os.close(handle)


@needs_root
def test_no_injection_hangs_or_crashes_its_target(spawn):
    chance, pauses_ms, target = random.Random(1), [], None
    for number in range(INJECTIONS):
        turn = number // PER_PROCESS
        if number % PER_PROCESS == 0:
            if target:
                target.communicate("", timeout=60)
                assert target.returncode == 0
            target = start(spawn, program("inject/chaos"), LEAKY, *["restless"] * (turn // 4 % 2),
                           env=preloading(ALLOCATORS[turn % 4]))
        killed = number % PER_PROCESS == turn % PER_PROCESS
        with subprocess.Popen([ACCOUNTD, "--pid", str(target.pid), "--inject", "--quiet", "--mode",
                               "exact" if turn % 5 == 4 else "light", "--sample", "64K",
                               "--duration", "60" if killed else "20ms", "--audit", "off",
                               "--verbose"], stderr=subprocess.PIPE, text=True) as collector:
            if killed:
                kill_part_way(collector, chance)
            _, stderr = collector.communicate(timeout=90)
        assert killed or collector.returncode == 0 and "hooks removed" in stderr, (number, stderr)
        assert ask(target) == "ok", number
        pauses_ms += map(float, re.findall(r"longest of (\S+) ms", stderr))
    pauses_ms.sort()
    print(f"\n{INJECTIONS} injections; stops: median {pauses_ms[len(pauses_ms) // 2]} ms, longest "
          f"{pauses_ms[-1]} ms; {sum(ms >= 5 for ms in pauses_ms)} of {len(pauses_ms)} took 5 ms "
          f"or more; load average {os.getloadavg()[0]:.1f}")


@needs_root
def test_a_process_that_sets_ids_as_it_starts_threads_is_refused(spawn):
    for turn in range(max(INJECTIONS // 20, 2)):
        target = start(spawn, program("inject/chaos"), LEAKY, *["restless"] * (turn % 2),
                       "setting-ids")
        assert ask(target) == "ok"
        done = accountd("--pid", target.pid, "--inject", "--duration", "20ms", status=3)
        assert "called setuid()" in done.stderr and not has_shim(target.pid)
        assert target.communicate("\n", timeout=60)[0] == "ok\n"
