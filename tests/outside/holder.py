"""A process that runs each line of its input as Python, and answers with the value of `answer`."""

import ctypes  # noqa: F401
import mmap  # noqa: F401
import os
import socket
import sys

kept = []


def filled(fd, size):
    os.write(fd, b"x" * size)
    return fd


def stuff(sender):
    """Writes until the socket takes no more, and returns how much that was."""
    sender.setblocking(False)
    sent = 0
    try:
        while True:
            sent += sender.send(b"x" * 32768)
    except BlockingIOError:
        return sent


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as server:
        pair = socket.create_connection(server.getsockname()), server.accept()[0]
    kept.extend(pair)
    return pair


def unix_pair():
    kept.extend(socket.socketpair())
    return kept[-2:]


for line in sys.stdin:
    answer = 0
    exec(line)
    print(answer, flush=True)
