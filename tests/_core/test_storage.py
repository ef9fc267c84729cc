"""A kill, a full disk or Ctrl-C leaves earlier results whole."""

import errno
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import embedding_files as files
from wfsl_ext import InputError
from wfsl_ext._core import storage

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and links")


@pytest.fixture
def earlier(tmp_path):
    return files.put(tmp_path, "earlier", "result")


def assert_untouched(path):
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


INTERRUPTED = """
import signal, sys
from wfsl_ext._core import storage
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with storage.atomic(sys.argv[1]) as draft:
    draft.write_text("half")
    signal.raise_signal(getattr(signal, sys.argv[2]))
"""


@posix
def test_a_kill(earlier):
    assert python(INTERRUPTED, earlier, "SIGKILL").returncode == -signal.SIGKILL
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.glob("*.part"))
    storage.write_text(earlier, "later")
    assert earlier.read_text() == "later"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_a_live_writer_keeps_its_draft(earlier):
    script = (
        "import sys; from wfsl_ext._core import storage; storage.write_text(sys.argv[1], 'other')"
    )
    with storage.atomic(earlier) as draft:
        draft.write_text("slow")
        storage.write_text(earlier, "same process")
        assert python(script, earlier).returncode == 0
        assert earlier.read_text() == "other"
    assert earlier.read_text() == "slow"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_a_writer_that_cannot_lock_keeps_its_draft(earlier, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    with storage.atomic(earlier) as draft:
        draft.write_text("slow")
        monkeypatch.undo()
        storage.write_text(earlier, "quick")
    assert earlier.read_text() == "slow"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_a_file_system_with_no_locks_at_all(earlier, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    with storage.atomic(earlier) as draft:
        draft.write_text("slow")
        storage.write_text(earlier, "quick")
    assert earlier.read_text() == "slow"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_ctrl_c(earlier):
    assert "KeyboardInterrupt" in python(INTERRUPTED, earlier, "SIGINT").stderr
    assert_untouched(earlier)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stop_leaves_no_draft(earlier, name):
    assert python(INTERRUPTED, earlier, name).returncode == -getattr(signal, name)
    assert_untouched(earlier)


@posix
@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *_: None], ids=["ignored", "handled"])
def test_a_program_keeps_its_own_handler(earlier, handler):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        with storage.atomic(earlier) as draft:
            draft.write_text("later")
            signal.raise_signal(signal.SIGTERM)
    finally:
        assert signal.signal(signal.SIGTERM, before) is handler
    assert earlier.read_text() == "later"


def test_a_write_from_any_thread_leaves_the_handlers_as_they_were(earlier):
    before = signal.getsignal(signal.SIGTERM)
    storage.write_text(earlier, "main")
    with ThreadPoolExecutor() as pool:
        pool.submit(storage.write_text, earlier, "other").result()
    assert (earlier.read_text(), signal.getsignal(signal.SIGTERM)) == ("other", before)


@posix
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("pathlib.Path.replace = lambda *a: (os.replace(*a), signal.raise_signal(15))", "later"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", "early"),
    ],
    ids=["stopped", "full"],
)
def test_files_that_belong_together_change_together(fault, expected, tmp_path):
    script = f"""
import os, pathlib, resource, signal, sys
from wfsl_ext._core import storage
a, b = (pathlib.Path(sys.argv[1], name) for name in "ab")
storage.write_together({{a: b"early", b: b"early"}}, overwrite=False)
{fault}
storage.write_together({{a: b"later", b: b"later" * 1000}}, overwrite=True)
"""
    assert python(script, tmp_path).returncode
    assert [path.read_text()[:5] for path in tmp_path.iterdir()] == [expected] * 2


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_is_kept(has_links, tmp_path, monkeypatch):
    def link(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    def write():
        with storage.atomic(path, overwrite=False):
            path.write_text("earlier")

    path = tmp_path / "result"
    if not has_links:
        monkeypatch.setattr(os, "link", link)
    with pytest.raises(InputError, match="already exists"):
        write()
    assert_untouched(path)
    path.unlink()
    with storage.atomic(path, overwrite=False) as draft:
        storage.write_text(draft, "earlier")
    assert_untouched(path)


@posix
def test_a_draft_is_never_more_open_than_its_target(earlier, tmp_path):
    usual = earlier.stat().st_mode
    for mode in (0o600, 0o640):
        earlier.chmod(mode)
        with storage.atomic(earlier) as draft:
            storage.write_text(draft, "later")
            assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("*.part")} == {0o600}
        assert earlier.stat().st_mode & 0o777 == mode
    storage.write_text(tmp_path / "new", "later")
    assert (tmp_path / "new").stat().st_mode == usual


@pytest.mark.skipif(os.name != "posix" or os.getuid(), reason="only root can give a file away")
def test_a_file_keeps_its_owner_and_group(earlier):
    os.chown(earlier, 12, 34)
    storage.write_text(earlier, "later")
    assert (earlier.stat().st_uid, earlier.stat().st_gid) == (12, 34)


@posix
def test_a_write_that_the_system_cuts_off(earlier):
    script = """
import resource, sys
from wfsl_ext._core import storage
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
storage.write_bytes(sys.argv[1], bytes(5000))
"""
    assert f"InputError: {earlier}: {os.strerror(errno.EFBIG)}" in python(script, earlier).stderr
    assert_untouched(earlier)


def fill_the_disk(monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def test_a_full_disk_that_shows_only_when_flushed(earlier, monkeypatch):
    fill_the_disk(monkeypatch)
    with pytest.raises(InputError, match="result: No space left"):
        storage.write_text(earlier, "later")
    assert_untouched(earlier)


@posix
def test_a_link_and_its_permissions_are_kept(earlier, tmp_path):
    earlier.chmod(0o600)
    (tmp_path / "link").symlink_to(earlier)
    storage.write_text(tmp_path / "link", "later")
    assert (tmp_path / "link").is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("later", 0o600)


def test_only_a_file_is_replaced(earlier, tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        storage.write_text(tmp_path, "later")
    with pytest.raises(InputError, match="inside"):
        storage.write_text(earlier / "inside", "later")
    assert_untouched(earlier)


@pytest.mark.parametrize("name", ["new/folders/result", "字" * 80], ids=["folders", "long name"])
def test_any_valid_path_can_be_written(name, tmp_path):
    storage.write_text(tmp_path / name, "é")
    assert (tmp_path / name).read_text("utf-8") == "é"


def test_a_format_knows_its_own_records(tmp_path):
    old, new, path = storage.Format("run", 1), storage.Format("run", 2), tmp_path / "run.json"
    old.write(path, {"loss": [0.5, math.nan]})
    assert new.read(path) == {"loss": [0.5, None]}
    for text, message in [
        (new.dumps({}), "has version 2 .* upgrade"),
        (storage.Format("other", 1).dumps({}), "not in the format 'run'"),
        (old.dumps({})[:-5], "cut short"),
    ]:
        with pytest.raises(InputError, match=f"run.json: .*{message}"):
            old.loads(text, path)


def test_the_page_replaces_nothing_unasked(wfsl, earlier, tmp_path_factory, monkeypatch):
    pool = files.put(tmp_path_factory.mktemp("in"), files.table(files.NAMES))
    for options, message in [([earlier], "--overwrite"), ([pool, "--overwrite"], "being read")]:
        status, out, err = wfsl("report", pool, "--html", *options)
        assert (status, out) == (2, "")
        assert message in err
    assert_untouched(earlier)
    assert wfsl("report", pool, "--html", earlier, "--overwrite")[0] == 0
    assert "café, noir" in earlier.read_text("utf-8")
