"""Getting the kernel and QEMU, with a local server in place of Debian's."""

import functools
import hashlib
import http.server
import threading

import pytest

from harness import download, qemu
from harness.common import Failure

WHOLE = b"the whole tarball"
PIN = {"version": "7.3.8", "suite": "some-backports", "tarball": "linux.tar",
       "sha1": hashlib.sha1(WHOLE).hexdigest(), "sha256": hashlib.sha256(WHOLE).hexdigest()}


@pytest.fixture
def archived(tmp_path, monkeypatch):
    """Where the snapshot archive has the tarball. Neither it nor the suite has it yet."""
    (tmp_path / "file").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in [("SNAPSHOT", f"{url}/file"), ("mirror", lambda suite: url),
                            ("DOWNLOADS", tmp_path / "downloads"), ("PINS", {"linux": PIN})]:
            monkeypatch.setattr(download, name, value)
        yield tmp_path / "file" / PIN["sha1"]
        server.shutdown()


def suite_serves(monkeypatch, data):
    monkeypatch.setattr(download, "from_suite",
                        lambda _, directory: (directory / "linux.tar").write_bytes(data))


def test_a_damaged_copy_is_replaced(archived, monkeypatch):
    suite_serves(monkeypatch, WHOLE)
    download.tarball("linux").write_bytes(b"cut")
    assert download.tarball("linux").read_bytes() == WHOLE


@pytest.mark.parametrize("trouble", ["dropped", "no apt", "damaged"])
def test_the_snapshot_archive_steps_in(archived, monkeypatch, trouble):
    archived.write_bytes(WHOLE)
    if trouble == "no apt":
        monkeypatch.setenv("PATH", "/nowhere")
    elif trouble == "damaged":
        suite_serves(monkeypatch, b"cut")
    assert download.tarball("linux").read_bytes() == WHOLE


@pytest.mark.parametrize("served, cause", [(None, "404"), (b"cut", "checksum")])
def test_without_either_the_user_is_told_what_to_pass(archived, served, cause):
    if served:
        archived.write_bytes(served)
    with pytest.raises(Failure, match=rf"(?s)archive: [^\n]*{cause}.*KERNEL=\S*linux-7.3.8"):
        download.tarball("linux")
    assert not list(download.DOWNLOADS.iterdir())


@pytest.mark.parametrize("version, used", [("7.2.19", False), ("8.1.0", True), ("10.0.2", True)])
def test_an_installed_qemu_is_used_if_it_is_new_enough(tmp_path, monkeypatch, version, used):
    installed = tmp_path / "qemu-system-x86_64"
    installed.write_text(f"#!/bin/sh\necho QEMU emulator version {version}\n")
    installed.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    found = qemu.program.__wrapped__()
    assert (found == installed) == used and qemu.version(found) >= qemu.OLDEST
