"""Parses requests, and keeps the latest few thousand."""

import collections
import json
import random
import time

sessions = collections.deque(maxlen=5000)
while True:
    for _ in range(300):
        sessions.append(json.loads(json.dumps({"name": "x" * random.randrange(2000)})))
    time.sleep(0.03)
