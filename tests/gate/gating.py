"""Running the gate on the corpus's programs."""

from harness import accountd, program

PASSED, FAILED, USAGE, UNMEASURED, COMMAND_FAILED = range(5)


def corpus(behaviours, iterations=1000, pause_us=0, build="corpus"):
    return ["--", program(f"gate/{build}"), iterations, pause_us, *behaviours.split()]


def gate(*argv, status, **options):
    """The gate's report, once its status has been checked."""
    return accountd("gate", *argv, status=status, **options).stderr


def first_culprit(report):
    """The lines of the first stack that a report blames, joined."""
    return report.split("This stack ")[1]


def growing(behaviours, size="{n}"):
    """It writes a file, so run it in a folder of the test's own."""
    return ["--", program("gate/growing"), size, *behaviours.split()]
