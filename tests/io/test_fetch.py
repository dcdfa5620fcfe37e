"""Downloads, from a server on the loopback address."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from vtgbench.plugins.datasets.charades import CharadesCG
from vtgbench.plugins.datasets.published import File


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.requests.append((self.path, wanted))
        body = server.files.get(self.path.rpartition("/")[2])
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and server.ranges else 0
        if body is None or start >= len(body):
            self.send_error(404 if body is None else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        self.wfile.write(body[start : server.cuts.pop() if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tiny, monkeypatch):
    """Publishes the tiny dataset as Charades-CG, and leaves the data folder empty."""
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    server.files = {path.name: path.read_bytes() for path in tiny.root.iterdir()}
    server.requests, server.cuts, server.ranges = [], [], True
    for split, (name, _) in CharadesCG.published.items():
        monkeypatch.setitem(CharadesCG.published, split, File(name, hashlib.sha256(server.files[name]).hexdigest()))
        (tiny.root / name).unlink()
    monkeypatch.setenv("VTGBENCH_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def on_disk(tiny):
    return {path.name: path.read_bytes() for path in tiny.root.iterdir() if not path.name.startswith(".")}


def test_files_come_once_from_their_pinned_addresses(cli, tiny, server):
    reply = cli("fetch", "data=charades-cg")
    assert on_disk(tiny) == server.files
    assert "/2372337e9166b8e26b83ce936a8474c6ae127290/Charades-CG/train.json" in server.requests[0][0]
    assert "prior.allenai.org" in reply.out
    assert str(Path("data/charades-sta/videos")) in reply.out
    assert set(json.loads(cli("fetch", "--json", "data=charades-cg").out).values()) == {"present"}
    assert len(server.requests) == 4


def test_run_fetches_missing_annotations_by_itself(run, tiny, server):
    assert run("data=charades-cg", "head=prior")[0]["metrics"]["novel-word"]["queries"] == 4


@pytest.mark.parametrize(("held", "ranges"), [(100, True), (100, False), (None, True)])
def test_an_earlier_attempt_is_resumed(cli, tiny, server, held, ranges):
    part, server.ranges = server.files["train.json"][:held], ranges
    (tiny.root / "train.json.part").write_bytes(part)
    cli("fetch", "data=charades-cg")
    assert server.requests[0][1] == f"bytes={len(part)}-"
    assert on_disk(tiny) == server.files


@pytest.mark.slow
def test_a_dropped_connection_is_taken_up_again(cli, tiny, server):
    server.cuts = [50]
    cli("fetch", "data=charades-cg")
    assert on_disk(tiny) == server.files


def test_a_wrong_file_is_never_put_in_place(cli, tiny, server):
    server.files["train.json"] += b" "
    assert "SHA-256" in cli("fetch", "data=charades-cg", status=2).err
    assert on_disk(tiny) == {}


def test_a_failure_says_what_to_get_and_keeps_the_rest(cli, tiny, server):
    del server.files["novel_word.json"]
    assert f"novel_word.json -> {tiny.root / 'novel_word.json'}" in cli("fetch", "data=charades-cg", status=2).err
    assert on_disk(tiny) == server.files


def test_an_edited_file_is_reported_and_left_alone(cli, tiny, server):
    (tiny.root / "train.json").write_text("{}")
    assert "train.json differs from the published file" in cli("fetch", "data=charades-cg", status=2).err
    assert on_disk(tiny)["train.json"] == b"{}"


def test_glove_is_unzipped(cli, server):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("glove.840B.300d.txt", "door 1 2\n")
    server.files["glove.840B.300d.zip"] = archive.getvalue()[:-30]
    assert "not a whole archive" in cli("fetch", "text=glove", status=2).err
    server.files["glove.840B.300d.zip"] = archive.getvalue()
    cli("fetch", "text=glove")
    assert {path.name: path.read_text() for path in Path("data/glove").glob("g*")} == {
        "glove.840B.300d.txt": "door 1 2\n"
    }
