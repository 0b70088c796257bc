"""Imported, so that the first run in a folder writes its bytecode."""

import json
import re


def serve(count):
    for number in range(count):
        re.fullmatch(r"/items/\d+", json.loads(json.dumps({"path": f"/items/{number}"}))["path"])
