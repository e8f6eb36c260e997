import fcntl
import os
import pty
import re
import shlex
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from samples import sample_frames

import recblend as rb
from recblend.cli import main


@pytest.fixture(scope="session")
def films():
    """A trained model that ranks and predicts ratings."""
    events, items, _ = sample_frames()
    return rb.train(rb.load(events, items), "item-knn")


@pytest.fixture
def folder(films, tmp_path, monkeypatch):
    """The working folder, holding ratings.csv, items.csv, users.csv and films.recblend."""
    monkeypatch.chdir(tmp_path)
    for name, table in zip(("ratings", "items", "users"), sample_frames(), strict=True):
        table.write_csv(f"{name}.csv")
    films.save("films.recblend")
    return tmp_path


@pytest.fixture
def run(folder, capfd):
    """Runs a command line in this process, and gives what it printed."""

    def command(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capfd.readouterr()
        assert (stop.value.code or 0) == code, printed.err
        return printed

    return command


@pytest.fixture
def start(folder):
    """Starts a command line in a process of its own, after some lines of Python."""
    started = []

    def command(line, first="", **streams):
        script = f"{first}\nfrom recblend.cli import main\nmain()"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | streams
        started.append(subprocess.Popen([sys.executable, "-c", script, *shlex.split(line)], **streams))
        return started[-1]

    yield command
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def on_terminal(start):
    """Runs a command line on a terminal, and gives all that was sent to it, less changes of colour."""

    def command(line, width=100):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, width, 0, 0))
        environment = os.environ | {"TERM": "xterm", "COLUMNS": str(width)}
        process = start(line, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while more := os.read(ours, 65536):
                shown += more
        os.close(ours)
        assert process.wait() == 0, shown
        return re.sub(r"\x1b\[[\d;]*m|\r", "", shown.decode())

    return command
