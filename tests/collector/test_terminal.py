"""The live views, in a real terminal."""

import pytest

from collector.holding import HOLDER, reading_where, ready, tell
from harness import ACCOUNTD, MIB, SHIM, preloading, readings, run, wait_for


class Terminal:
    def __init__(self, socket):
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", socket]
        run(*self.tmux, "new-session", "-d", "-x", 100, "-y", 30, "env PS1='ready> ' sh")
        self.shows("ready>")

    def text(self):
        return run(*self.tmux, "capture-pane", "-p", "-S", "-500").stdout

    def press(self, *keys):
        run(*self.tmux, "send-keys", *keys)

    def shows(self, part):
        return wait_for(lambda: part in (text := self.text()) and text, f"'{part}' on the screen")


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path / "tmux")
    yield opened
    run(*opened.tmux, "kill-server")


def test_pid_redraws_in_place_and_ends_with_the_summary(terminal, spawn):
    holder = ready(spawn(HOLDER, env=preloading(SHIM)))
    terminal.press(f"{ACCOUNTD} --pid {holder.pid}", "Enter")
    terminal.shows("▁")
    tell(holder, f"hold {30 * MIB}")
    terminal.shows("█")
    assert terminal.shows("RSS - balance").count("holder (pid") == 1
    terminal.press("C-c")
    text = terminal.shows("frees")
    assert "30.0 MiB" in text and "▁" not in text


def test_run_keeps_below_the_programs_own_output(terminal):
    terminal.press(f"{ACCOUNTD} run sh -c 'read x; seq 100; printf \"more? \"; read x'", "Enter")
    terminal.shows("── ")
    terminal.press("Enter")
    output = "\n".join(map(str, range(1, 101))) + "\nmore?"
    terminal.shows(output)
    terminal.press("yes", "Enter")
    text = terminal.shows("exited with status 0")
    assert output + " yes\n" in text and "── " not in text


def test_run_leaves_an_interactive_program_alone(terminal, tmp_path):
    terminal.press(f"{ACCOUNTD} run --jsonl {tmp_path}/jsonl sh -c "
                   "'read x; stty -icanon; echo mine | tr a-z A-Z; read x'", "Enter")
    terminal.shows("── ")
    terminal.press("Enter")
    wait_for(lambda: terminal.text().rstrip().endswith("MINE"), "the view to go")
    since = readings(tmp_path / "jsonl")[-1]["time_s"]
    reading_where(tmp_path / "jsonl", time_s=lambda time: time > since + 0.3)
    assert terminal.text().rstrip().endswith("MINE")


def test_ctrl_c_reaches_the_command_once(terminal):
    count = "$SIG{INT} = sub { $n++ }; print uc qq(up\\n); sleep 1 until $n; " \
            "select undef, undef, undef, 0.3; exit 10 + $n"
    terminal.press(f"{ACCOUNTD} run perl -e '{count}'", "Enter")
    terminal.shows("UP")
    terminal.press("C-c")
    terminal.shows("exited with status 11")
