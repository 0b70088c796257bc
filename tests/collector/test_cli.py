"""Usage errors are quick, name their cause, and start or lose nothing."""

import re

import pytest

from harness import accountd

COMMANDS = ["run", "--pid", "top", "serve", "gate", "mark", "report", "diff", "export", "doctor"]


def test_version():
    assert re.fullmatch(r"accountd \d+\.\d+\.\d+\n", accountd("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_command_with_examples_that_fit_a_terminal(command):
    assert f"\n  {command} " in accountd("--help").stdout
    text = accountd(command, "--help").stdout
    assert text.startswith(f"Usage: accountd {command}")
    assert text == accountd("help", command).stdout
    assert "accountd" in text.split("Examples:\n")[1]
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("command, default", [("run", "100ms"), ("gate", "20ms"), ("serve", "1s")])
def test_help_gives_the_commands_own_default(command, default):
    assert f"time between readings ({default})" in accountd(command, "--help").stdout


@pytest.mark.parametrize("argv, cause", [
    ([], "Usage"),
    (["rnu"], "'rnu' is not a command"),
    (["run"], "no command to run"),
    (["run", "--bogus", "true"], "'--bogus' is not an option"),
    (["run", "--interval"], "--interval needs a value"),
    (["run", "--interval", "fast", "true"], "--interval takes a duration"),
    (["run", "--interval", "0", "true"], "not '0'"),
    (["run", "--duration", "-1s", "true"], "--duration takes a duration"),
    (["run", "--sample", "12 parsecs", "true"], "--sample takes a size"),
    (["run", "--min-size", "99999999T", "true"], "--min-size takes a size"),
    (["run", "--audit", "yes", "true"], "auto, off or always"),
    (["run", "--max-overhead", "5", "true"], "a percentage"),
    (["run", "--pool", "nameless", "true"], "NAME=COMMAND"),
    (["run", "--pool", "a=x", "--pool", "a=y", "true"], "each name once"),
    (["run", "--summary", "/nonexistent/x", "echo", "ran"], "cannot write /nonexistent/x"),
    (["run", "--summary", "x", "--jsonl", "./x", "echo", "ran"], "two outputs"),
    (["run", "--summary", "./x", "--jsonl", "x", "echo", "ran"], "two outputs"),
    (["report", "run.db", "--summary", "x", "--html", "./x"], "two outputs"),
    (["--pid", "redis"], "a process id"),
    (["--pid", "0"], "a process id"),
    (["--pid", "1", "2"], "its own --pid"),
    (["mark"], "give a process id"),
    (["mark", "1", "x" * 64], "at most 63 bytes"),
])
def test_bad_usage(argv, cause, tmp_path):
    done = accountd(*argv, status=2, cwd=tmp_path)
    assert cause in done.stderr
    assert done.stdout == ""


def test_a_failed_start_keeps_earlier_files(tmp_path):
    for name in "summary", "jsonl":
        (tmp_path / name).write_text("earlier")
    done = accountd("run", "--summary", "summary", "--jsonl", "jsonl", "no-such-program",
                    cwd=tmp_path, status=127)
    assert "no-such-program" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


@pytest.mark.parametrize("option", ["--summary", "--jsonl"])
def test_a_full_disk_is_no_success(option):
    assert "No space left" in accountd("run", option, "/dev/full", "true", status=3).stderr


@pytest.mark.parametrize("option", ["--summary", "--jsonl", "--html", "--svg"])
def test_no_output_replaces_a_recording(option, tmp_path):
    accountd("run", "--record", tmp_path / "run.db", "true")
    before = (tmp_path / "run.db").read_bytes()
    assert "is a recording" in accountd("run", option, tmp_path / "run.db", "true", status=2).stderr
    assert (tmp_path / "run.db").read_bytes() == before
