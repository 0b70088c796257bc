"""Drives programs/holder, and follows what a collector says of it."""

from harness import program, readings, wait_for

HOLDER = program("collector/holder")
FAMILY = program("collector/family")
STATIC = program("collector/static")


def ready(child):
    assert child.stdout.readline() == "ok\n"
    return child


def tell(child, order):
    child.stdin.write(order + "\n")
    child.stdin.flush()
    ready(child)


def fresh_reading(path):
    """A reading that began after this call: the next to be written may be under way already."""
    count = len(readings(path))
    return wait_for(lambda: readings(path)[count + 1:], "a fresh reading")[-1]


def reading_where(path, **fields):
    """Waits until the newest reading has these values, or passes these tests."""
    def newest():
        return next((line for line in readings(path)[-1:]
                     if all(want(line[name]) if callable(want) else line[name] == want
                            for name, want in fields.items())), None)
    return wait_for(newest, f"a reading with {fields}")


def kernel_bytes(pid, field, file="smaps_rollup"):
    with open(f"/proc/{pid}/{file}") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))
