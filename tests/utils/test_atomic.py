import os
import stat
import subprocess
import sys

import pytest

from ebci._utils.atomic import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, content=b"new", then=None):
    with atomic_write(path) as stream:
        stream.write(content)
        stream.flush()
        if then is not None:
            raise then


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_leaves_things_as_they_were(tmp_path, failure):
    write(tmp_path / "kept", b"old")
    for name in ("kept", "fresh"):
        with pytest.raises(type(failure)):
            write(tmp_path / name, then=failure)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"kept": b"old"}


def test_errors_name_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+out'"):
        write(tmp_path / "absent" / "out")
    for folder in (tmp_path, f"{tmp_path}/absent/"):
        with pytest.raises(OSError, match=tmp_path.name):
            write(folder)
    assert not list(tmp_path.iterdir())


@posix
def test_links_and_permissions_are_kept(tmp_path):
    target, link, ordinary = tmp_path / "target", tmp_path / "link", tmp_path / "ordinary"
    write(target, b"old")
    ordinary.touch()
    assert target.stat().st_mode == ordinary.stat().st_mode
    target.chmod(0o640)
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o640)


@posix
def test_a_read_only_file_is_not_replaced(tmp_path):
    if os.geteuid() == 0:
        pytest.skip("root may write to any file")
    write(tmp_path / "kept", b"old")
    (tmp_path / "kept").chmod(0o444)
    with pytest.raises(PermissionError):
        write(tmp_path / "kept")
    assert (tmp_path / "kept").read_bytes() == b"old"


@posix
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    end = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe")
    assert os.read(end, 10) == b"new"
    os.close(end)


@posix
def test_standard_output_that_goes_to_a_file_is_added_to(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"old ")
    code = (
        "from ebci._utils.atomic import atomic_write\n"
        "with atomic_write('/dev/stdout') as stream: stream.write(b'new')"
    )
    with log.open("ab") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert log.read_bytes() == b"old new"
