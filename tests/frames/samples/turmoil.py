"""Allocates while frames are built and torn down, and ends with threads that still allocate."""

import ctypes
import gc
import signal
import sys
import threading
import weakref

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
watched = []


class Dying:
    def __del__(self):
        bytearray(1000)


def generate():
    try:
        yield Dying()
    finally:
        bytearray(1000)


def overflow(_dying):
    overflow(None)


def allocate_for_ever():
    while True:
        libc.free(libc.malloc(1000))


def churn(number):
    scope = {"Dying": Dying}
    exec(f"def made_{number}():\n cell = Dying()\n return (lambda: cell) and 1", scope)
    watched.append(weakref.ref(scope[f"made_{number}"].__code__, lambda _: bytearray(1000)))
    next(generate())
    return scope.pop(f"made_{number}")()


gc.set_threshold(5)
sys.setswitchinterval(1e-4)
signal.signal(signal.SIGALRM, lambda *_: bytearray(1000))
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
for _ in range(3):
    threading.Thread(target=allocate_for_ever, daemon=True).start()
try:
    overflow(Dying())
except RecursionError:
    print(sum(churn(number) for number in range(100)))
signal.setitimer(signal.ITIMER_REAL, 0)
