"""Memory outside RSS, against what the process wrote, /proc and ss."""

import json
import pathlib
import re
import socket
import sys
import tempfile

import pytest

from harness import ACCOUNTD, KIB, MIB, SHIM, accountd, needs_root, preloading, run

HOLDER = pathlib.Path(__file__).with_name("holder.py")


class Holder:
    def __init__(self, child):
        self.child, self.pid = child, child.pid

    def do(self, line):
        print(line, file=self.child.stdin, flush=True)
        return int(self.child.stdout.readline())

    def look(self):
        done = accountd("--pid", self.pid, "--duration", "1ms", "--audit", "off", "--summary", "-")
        process = json.loads(done.stdout)["processes"][0]
        groups = {(group["kind"], group["name"]): (group["count"], group["bytes"])
                  for group in process["descriptors"]}
        return process["outside_rss"], groups


@pytest.fixture
def hold(spawn):
    return lambda *under, **options: Holder(spawn(*under, sys.executable, HOLDER, **options))


def charged_by_ss(pid, *under):
    text = run(*under, "ss", "--no-header", "--oneline", "-xtuanmp").stdout
    queues = re.findall(rf"pid={pid},.*skmem:\(r(\d+),rb\d+,t(\d+),tb\d+,f\d+,w(\d+)", text)
    return sum(int(read) + max(int(sent), int(queued)) for read, sent, queued in queues)


def test_files_in_memory_are_named_and_counted_once(hold, tmp_path):
    holder = hold(env=preloading(SHIM))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as shm:
        holder.do(f"[filled(os.memfd_create('frame'), {MIB}) for _ in range(9)]")
        holder.do(f"os.dup(filled(os.memfd_create('frame'), {MIB}))")
        holder.do(f"os.ftruncate(os.memfd_create('sparse'), {500 * MIB})")
        holder.do(f"[filled(os.open(f'{shm}/part-{{n}}.v2', os.O_CREAT | os.O_RDWR), {MIB})"
                  " for n in range(8, 12)]")
        holder.do(f"import tempfile; files = [tempfile.mkstemp('.tmp', 'up_', '{shm}')"
                  f" for _ in range(12)]; [(filled(fd, {MIB}), os.unlink(n)) for fd, n in files]")
        outside, groups = holder.look()

    assert groups == {("memfd", "frame"): (11, 10 * MIB),
                      ("tmpfs", f"{shm}/part-*.v2"): (4, 4 * MIB),
                      ("deleted", f"{shm}/up_*.tmp"): (12, 12 * MIB)}
    assert outside["open_file_bytes"] == 26 * MIB


def test_pages_that_are_in_rss_are_not_outside_it(hold):
    holder = hold()
    holder.do(f"view = mmap.mmap(filled(os.memfd_create('frame'), {8 * MIB}), {3 * MIB})")
    assert holder.look()[0]["open_file_bytes"] == 8 * MIB
    holder.do(f"view[:] = bytes({3 * MIB})")
    assert holder.look()[0]["open_file_bytes"] == 5 * MIB


def test_page_tables_are_the_kernels_figure(hold):
    holder = hold()
    holder.do(f"pool = mmap.mmap(-1, {2048 * MIB}, mmap.MAP_PRIVATE | 0x4000);"
              f" pool.madvise(mmap.MADV_NOHUGEPAGE); pool[::{2 * MIB}] = bytes(1024)")
    outside, groups = holder.look()
    status = pathlib.Path(f"/proc/{holder.pid}/status").read_text()

    assert outside["page_table_bytes"] == int(re.search(r"VmPTE:\s*(\d+)", status)[1]) * KIB
    assert outside["page_table_bytes"] > 4 * MIB
    assert (outside["open_file_bytes"], outside["socket_bytes"], groups) == (0, 0, {})


def test_the_queues_of_sockets_match_ss(hold):
    holder, bystander = hold(), hold()
    bystander.do("stuff(unix_pair()[0]), stuff(tcp_pair()[0])")
    unix = holder.do("answer = sum(stuff(unix_pair()[0]) for _ in range(10)); unix_pair()")
    tcp = holder.do("answer = sum(stuff(tcp_pair()[0]) for _ in range(3))")
    holder.do("udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(('127.0.0.1', 0));"
              " [udp.sendto(bytes(8000), udp.getsockname()) for _ in range(5)]")
    outside, groups = holder.look()

    assert outside["socket_bytes"] == pytest.approx(charged_by_ss(holder.pid), rel=0.05)
    assert groups["unix", "unread"] == (10, pytest.approx(unix, rel=0.2))
    assert groups["tcp", "unread"][0] == groups["tcp", "unsent"][0] == 3
    assert groups["tcp", "unread"][1] + groups["tcp", "unsent"][1] == pytest.approx(tcp, rel=0.2)
    assert groups["udp", "unread"][1] >= 40000


def test_a_queue_says_which_end_is_slow(hold):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        holder = hold(pass_fds=[theirs.fileno()])
        sent = holder.do(f"end = socket.socket(fileno={theirs.fileno()}); answer = stuff(end)")
        ours.sendall(bytes(64 * KIB))
        groups = holder.look()[1]

    assert groups == {("unix", "unsent"): (1, pytest.approx(sent, rel=0.2)),
                      ("unix", "unread"): (1, pytest.approx(64 * KIB, rel=0.2))}


@needs_root
def test_sockets_in_another_network_are_measured_or_absent(hold):
    holder = hold("unshare", "--net")
    holder.do("stuff(unix_pair()[0])")
    expected = charged_by_ss(holder.pid, "nsenter", "--net", "--target", holder.pid)
    assert holder.look()[0]["socket_bytes"] == expected > 0

    done = run("setpriv", "--bounding-set=-sys_admin", ACCOUNTD, "--pid", holder.pid,
               "--duration", "1ms", "--audit", "off", "--summary", "-")
    assert json.loads(done.stdout)["processes"][0]["outside_rss"]["socket_bytes"] is None
    assert "another network namespace" in done.stdout
