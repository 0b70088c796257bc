"""Keeps what a shim had in a process, and brings it back to life for today's reader.

    python3 -m segment.kept_table keep SHIM SAMPLE [ALLOCATOR]    as root, for each new version
    python3 -m segment.kept_table revive SAMPLE

A sample holds the segment, the pages of the side table with their addresses, and the blocks that
the program itself said it held.
"""

import ctypes
import fcntl
import json
import lzma
import mmap
import os
import struct
import subprocess
import sys

from harness import preloading, program, run

PAGE = 4096
PID_AT, ADDRESSES_AT = 24, 80  # in struct format_header: pid; owner_address and table_address
ROOT_BYTES = 300_000  # at least sizeof(struct layout_root)
MAP_FIXED_NOREPLACE = 0x100000


def load(sample):
    with lzma.open(sample) as file:
        return json.load(file)


def used_pages(fd, places):
    return [[at, page.rstrip(b"\0").hex()] for at in places
            if any(page := os.pread(fd, PAGE, at))]


def data_places(fd):
    at = 0
    try:
        while True:
            at = os.lseek(fd, at, os.SEEK_DATA)
            yield at
            at += PAGE
    except OSError:
        return


def keep(shim, sample, allocator=None):
    """The legacy layout puts the table at addresses that no other process uses."""
    child = subprocess.Popen(
        ["setarch", "-RL", program("shim/model"), "7", "1", "1500", "hold"], text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        env=preloading(shim, allocator, ACCOUNTD_SAMPLE="0"))
    blocks = [list(map(int, line.split())) for line in iter(child.stdout.readline, "holding\n")]
    with open(f"/proc/{child.pid}/maps") as maps:
        spans = [line.split()[0] for line in maps if "memfd:accountd" in line]
    segment = os.open(f"/proc/{child.pid}/map_files/{spans[0]}", os.O_RDONLY)
    owner, root = struct.unpack("QQ", os.pread(segment, 16, ADDRESSES_AT))
    own = json.loads(run(program("segment/dump"), child.pid, "blocks").stdout)["own"]
    own = [span for span in own if "%x-%x" % tuple(span) not in spans]
    places = sorted({at for start, end in [*own, (owner, owner + 8), (root, root + ROOT_BYTES)]
                     for at in range(start - start % PAGE, end, PAGE)})
    kept = {"blocks": blocks, "places": places,
            "memory": used_pages(os.open(f"/proc/{child.pid}/mem", os.O_RDONLY), places),
            "segment_bytes": os.fstat(segment).st_size,
            "segment": used_pages(segment, data_places(segment))}
    child.kill()
    with lzma.open(sample, "wt") as file:
        json.dump(kept, file)


def revive(sample):
    kept = load(sample)
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_size_t
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
    for at in kept["places"]:
        assert libc.mmap(ctypes.c_size_t(at), ctypes.c_size_t(PAGE),
                         mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0)) == at
    for at, page in kept["memory"]:
        ctypes.memmove(at, bytes.fromhex(page), len(page) // 2)
    segment = os.memfd_create("accountd", os.MFD_ALLOW_SEALING)
    os.ftruncate(segment, kept["segment_bytes"])
    for at, page in kept["segment"]:
        os.pwrite(segment, bytes.fromhex(page), at)
    os.pwrite(segment, struct.pack("i", os.getpid()), PID_AT)
    fcntl.fcntl(segment, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    with mmap.mmap(segment, kept["segment_bytes"]):
        print("holding", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    {"keep": keep, "revive": revive}[sys.argv[1]](*sys.argv[2:])
