"""Older kernels' verifiers accept the probes that copy stacks, with each kind of link."""

import pytest

from harness import ACCOUNTD, KIB, processes, program
from long.guest import boot

SCRIPT = """
mkfifo /tmp/commands
mapper < /tmp/commands > /dev/null &
exec 3> /tmp/commands
pid=$!
accountd --pid $pid --quiet --max-overhead none --summary summary --record /tmp/r &
until accountd export /tmp/r --format folded -o - 2> /dev/null | grep -c 'new_task\\|ping_heap' |
        grep -q 2; do
    printf 'ping_heap 1\\nnew_task 1\\n' >&3
    sleep 1
done
kill -TERM $!
wait $!
"""


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_both_kinds_of_site_are_named(tmp_path, kernel):
    out = boot(tmp_path, SCRIPT, programs=[ACCOUNTD, program("stacks/mapper")], kernel=kernel,
               icount=True)
    sites = {site["title"].split()[0]: site for site in processes(out / "summary")[0]["sites"]}
    assert (sites["new_task"]["kind"], sites["ping_heap"]["kind"]) == ("mmap", "sampled")
    assert sites["ping_heap"]["live_bytes"] % (256 * KIB) == 0
