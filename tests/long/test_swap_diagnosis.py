"""A leak into swap, in a guest whose cgroup pushes it there while RSS stands still."""

import json

from diagnosis.corpus import causes
from harness import ACCOUNTD, SHIM, program
from long.guest import boot

SCRIPT = """
echo +memory > /sys/fs/cgroup/cgroup.subtree_control
confine() {
    mkdir /sys/fs/cgroup/$1
    echo 12M > /sys/fs/cgroup/$1/memory.max
    echo $2 > /sys/fs/cgroup/$1/cgroup.procs
}
try() {
    name=$1; shift
    env "$@" < /dev/null > /dev/null &
    confine $name $!
    until grep -qE 'VmSwap:.*[0-9]{5}' /proc/$!/status; do sleep 1; done
    # On a starved guest the first ledgers come late, and the verdict is to watch for longer.
    for duration in 12s 24s 48s; do
        accountd --pid $! --quiet --audit off --interval 500ms --duration $duration --summary $name
        grep -m1 '"verdict"' $name | grep -q unknown || break
    done
    kill $!
}
try heap incident leak &
try shim LD_PRELOAD=/usr/local/bin/libaccountd.so incident leak &
try mappings incident mappings &
wait
"""


def test_a_leak_into_swap_is_growth(tmp_path):
    out = boot(tmp_path, SCRIPT, programs=[ACCOUNTD, SHIM, program("diagnosis/incident")],
               swap_mib=1024)
    for name, verdict in [("heap", "heap-growth"), ("shim", "heap-growth"),
                          ("mappings", "non-heap-growth")]:
        process = json.loads((out / name).read_text())["processes"][0]
        assert process["verdict"] == verdict and "swap" in causes(process), process["findings"]
