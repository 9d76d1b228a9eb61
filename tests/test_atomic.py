"""A file is replaced whole or not at all."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from knnkit.atomic import replacing


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "file"
    path.write_text("earlier")
    return path


def write(path, text="later"):
    with replacing(path, "w", encoding="utf-8") as file:
        file.write(text)


def run_writer(path, setup, ending):
    code = f"""
import os, resource, signal, sys
from knnkit.atomic import replacing
{setup}
with replacing(sys.argv[1]) as file:
    file.write(bytes(100_000))
    {ending}
"""
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)


def test_a_kill_leaves_the_earlier_file(path):
    result = run_writer(path, "", "os.kill(os.getpid(), signal.SIGKILL)")
    assert result.returncode == -signal.SIGKILL
    assert path.read_text() == "earlier"


def test_running_out_of_room_leaves_the_earlier_file_and_no_draft(path):
    result = run_writer(path, "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", "")
    assert "File too large" in result.stderr
    assert (path.read_text(), os.listdir(path.parent)) == ("earlier", ["file"])


def test_permissions_are_kept_or_follow_the_umask(path):
    path.chmod(0o604)
    umask = os.umask(0o027)
    try:
        write(path)
        write(path.with_name("n" * 255))
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o604
    assert stat.S_IMODE(path.with_name("n" * 255).stat().st_mode) == 0o640


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_refused(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        write(path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("target", ["file", "absent"])
def test_a_link_is_followed(path, target):
    link = path.with_name("link")
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert path.with_name(target).read_text() == "later"


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe)
        assert reader.read() == "later"
    assert pipe.is_fifo()


def test_errors_name_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/file'$"):
        write(tmp_path / "absent" / "file")
    with pytest.raises(IsADirectoryError):
        write(tmp_path)
