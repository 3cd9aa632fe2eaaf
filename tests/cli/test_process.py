"""What takes a process of its own: pipes, signals, terminals and a full disk."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import ebci

pytestmark = [
    pytest.mark.compiled,
    pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits"),
]
ROWS = b"y,se\n" + b"1.5,1\n-2,0.5\n0.25,2\n" * 1000
COLUMNS = "--estimate y --se se"


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ebci.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_bytes(ROWS)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return lambda line, **settings: subprocess.Popen(
        [sys.executable, "-m", "ebci", *line.split()], **pipes | settings
    )


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_standard_input(run, start, name):
    pd.read_csv("in.csv").to_parquet("in.parquet")
    out, _ = start(f"intervals - {COLUMNS}").communicate(Path(name).read_bytes())
    assert out.decode() == run(f"intervals {name} {COLUMNS}").text


def test_a_closed_pipe_ends_it_quietly(start):
    process = start(f"intervals in.csv {COLUMNS}")
    assert process.stdout.readline().startswith(b"y,se,shrunk")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_leaves_no_file(start, name):
    number = getattr(signal, name)
    Path("out.csv").write_text("earlier")
    process = start(
        f"intervals - {COLUMNS} -o out.csv",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    process.stdin.write(ROWS)
    process.stdin.flush()
    while len(os.listdir()) < 3 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_no_file(start, output):
    import resource

    process = start(
        f"intervals in.csv {COLUMNS} -o {output}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert process.communicate()[1] == f"ebci: error: {output}: File too large\n".encode()
    assert process.returncode == 2
    assert os.listdir() == ["in.csv"]


def test_a_terminal_gets_a_progress_bar(start):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = start(f"intervals in.csv {COLUMNS} -o out.csv", stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert process.wait() == 0
    assert b"scoring:" in shown
