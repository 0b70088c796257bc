"""Keeps blocks of distinct sizes, and prints the stack of each as Python itself sees it."""

import asyncio
import ctypes
import json
import os
import sys
import threading

libc = ctypes.CDLL(None)
kept, stacks = [], {}


def keep(block):
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    kept.append(block)
    stacks[block if isinstance(block, int) else len(block)] = stack


def without_the_gil(size):
    libc.malloc(size), keep(size)


class Cache:
    def __init__(self, size):
        if size:
            without_the_gil(size)

    def __getitem__(self, size):
        without_the_gil(size)


class Dying:
    def __del__(self):
        without_the_gil(700_100)


def drop_on_return():
    dying = Dying()
    del dying


def generate():
    yield 1
    for _ in range(2):
        pass
    yield without_the_gil(700_200)


async def fetch():
    await asyncio.sleep(0)
    without_the_gil(700_300)


async def serve():
    await fetch()


def compare(_left, _right):
    without_the_gil(700_400)
    return 0


def sort_in_c():
    libc.qsort((ctypes.c_int * 2)(), 2, 4,
               ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare))


def recurse(depth):
    return recurse(depth - 1) if depth else without_the_gil(700_500)


def load_table():
    keep(bytearray(900_000))


def main():
    load_table()
    # By the last round, the interpreter has specialised these calls.
    for size in [0] * 200 + [700_600]:
        Cache(size)
    Cache(0)[700_700]
    drop_on_return()
    list(generate())
    asyncio.run(serve())
    sort_in_c()
    recurse(300)
    thread = threading.Thread(target=without_the_gil, args=(700_800,))
    thread.start()
    thread.join()
    # Each of these takes the addresses that the one before has freed.
    for number, name in enumerate(["one", "two", "größe", "读取", "\U00020000"]):
        source = f"def {name}():\n" + " x = 1\n\n\n" * 100 * number + "\n" * 300
        source += f" without_the_gil({710_000 + 100 * number})\n{name}()"
        exec(compile(source, f"<{name}>", "exec"), {"without_the_gil": without_the_gil})


if __name__ == "__main__":
    if "wait" in sys.argv:
        print("ready", flush=True)
        sys.stdin.readline()
    if "fork" in sys.argv:
        load_table()
        if os.fork():
            os.wait()
            os._exit(0)
    main()
    print(json.dumps(stacks), flush=True)
    if "wait" in sys.argv:
        sys.stdin.readline()
    os._exit(0)
