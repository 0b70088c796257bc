"""shop.py SECONDS: a service that never forgets a session. The guide to Python watches it."""

import sys
import time

sessions = {}


class Session:
    def __init__(self, number):
        self.user = f"user-{number}"


def log_in():
    sessions[len(sessions)] = Session(len(sessions))


def serve(seconds):
    for _ in range(seconds * 50):
        for _ in range(500):
            log_in()
        time.sleep(0.02)


serve(int(sys.argv[1]))
