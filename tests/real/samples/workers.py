"""Threads, then a pool of each kind, forked while another thread allocates."""

import concurrent.futures
import hashlib
import multiprocessing
import threading
import zlib


def digest(number):
    """zlib allocates with the interpreter's lock released, so threads really overlap."""
    data = b"".join(str(item * number).encode() for item in range(2000))
    return hashlib.sha256(zlib.decompress(zlib.compress(data))).hexdigest()


def churn(stop):
    while not stop.is_set():
        zlib.compress(bytes(100_000))


if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        print(*threads.map(digest, range(16)))
    stop = threading.Event()
    threading.Thread(target=churn, args=[stop]).start()
    for method in "fork", "spawn", "forkserver":
        pool = multiprocessing.get_context(method).Pool(2)
        print(method, *pool.map(digest, range(4)))
        pool.close()
        pool.join()
    stop.set()
