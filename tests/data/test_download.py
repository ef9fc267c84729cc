"""Downloads, from a server on loopback."""

import dataclasses
import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import image_files as files
from wfsl_ext import InputError
from wfsl_ext.data.images import catalog, open_dataset
from wfsl_ext.data.limits import Limits


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            return self.end_headers()
        if (content := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + self.server.withheld))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.asked, httpd.withheld = {}, [], 0
        monkeypatch.setenv("WFSL_MIRROR", f"http://127.0.0.1:{httpd.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def serve(server, folder, prefix=""):
    server.files = {prefix + path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "write", "prefix"),
    [
        ("miniimagenet", files.mini_ren, ""),
        ("tieredimagenet", files.tiered_ren, "tiered-imagenet-"),
    ],
)
def test_only_missing_files_are_fetched(name, write, prefix, server, tmp_path):
    write(tmp_path / "served", files.pictures_of(2))
    serve(server, tmp_path / "served", prefix)
    assert len(open_dataset(name, tmp_path / "data", download=True).split("train")) == 6
    assert len(server.asked) == len(server.files)
    open_dataset(name, tmp_path / "data", download=True)
    next((tmp_path / "data").glob("*test*")).unlink()
    assert len(open_dataset(name, tmp_path / "data", download=True).split("test")) == 4
    assert len(server.asked) == len(server.files) + 1


def test_a_redirect_is_followed_in_silence(server, tmp_path, monkeypatch, capfd):
    files.mini_ren(tmp_path / "served", files.pictures_of(2))
    serve(server, tmp_path / "served")
    monkeypatch.setenv("WFSL_MIRROR", f"http://127.0.0.1:{server.server_port}/moved")
    assert len(open_dataset("miniimagenet", tmp_path / "data", download=True).split("val")) == 4
    assert capfd.readouterr() == ("", "")


def test_a_mirror_may_be_a_folder(tmp_path, monkeypatch):
    files.mini_ren(tmp_path / "served", files.pictures_of(2))
    monkeypatch.setenv("WFSL_MIRROR", (tmp_path / "served").as_uri())
    assert len(open_dataset("miniimagenet", tmp_path / "data", download=True).split("val")) == 4
    with pytest.raises(InputError, match=r"failed \(.*No such file"):
        open_dataset("omniglot", tmp_path / "data", download=True)


def test_the_checksum_is_checked(server, tmp_path, monkeypatch):
    files.omniglot_zips(tmp_path / "served", files.omniglot_files())
    serve(server, tmp_path / "served")
    with pytest.raises(InputError, match=r"its MD5 is \w+, not 68d2efa1"):
        open_dataset("omniglot", tmp_path / "data", download=True)
    assert not list((tmp_path / "data").glob("*images*"))

    kind = catalog.KINDS["omniglot"]
    remotes = [r._replace(md5=hashlib.md5(server.files[r.name]).hexdigest()) for r in kind.remotes]
    monkeypatch.setitem(catalog.KINDS, "omniglot", dataclasses.replace(kind, remotes=remotes))
    assert len(open_dataset("omniglot", tmp_path / "data", download=True).split("val")) == 24


@pytest.mark.parametrize(
    ("content", "withheld", "message"),
    [
        (None, 0, r"failed \(Not Found\)"),
        (b"<!DOCTYPE html>", 0, "sent a web page"),
        (b"\x80\x02", 50, "stopped after 2 of 52 bytes"),
        (b"", 0, "stopped after 0"),
        (b"\x80", 10**12, "unpacked_gb="),
    ],
)
def test_a_failed_download_leaves_nothing(content, withheld, message, server, tmp_path):
    server.files, server.withheld = {"mini-imagenet-cache-train.pkl": content}, withheld
    with pytest.raises(InputError, match=message):
        open_dataset("miniimagenet", tmp_path, download=True, limits=Limits())
    assert not list(tmp_path.glob("*mini*"))


def test_a_refused_connection_is_named(tmp_path, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WFSL_MIRROR", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "*")
        with pytest.raises(InputError, match=r"failed \(.*refused.*fetch it yourself") as caught:
            open_dataset("miniimagenet", tmp_path, download=True)
    assert "retries" not in str(caught.value)


def test_the_command_shows_a_bar(server, wfsl, tmp_path, monkeypatch):
    files.mini_ren(tmp_path / "served", files.pictures_of(3))
    serve(server, tmp_path / "served")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    options = "--dataset", "miniimagenet", "--size", 16, "--episodes", 1, "--download"
    status, _, err = wfsl("train", *options, "--data", tmp_path / "data", "--out", tmp_path / "run")
    assert status == 0
    assert "mini-imagenet-cache-train.pkl" in err
    assert "kB" in err
