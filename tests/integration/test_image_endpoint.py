"""The MedImageInsight client, against a local server."""

import base64
import io
import json
import logging
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import urllib3
from PIL import Image

from mmc_exporter.config import ImagesConfig
from mmc_exporter.encoders import endpoint
from mmc_exporter.encoders.files import read_files
from mmc_exporter.encoders.selection import identify, load_encoder
from mmc_exporter.errors import ExporterError
from tests.dicom_files import write_dicom

SHAPES = {
    "a dict of lists": lambda rows: {"image_features": rows, "scaling_factor": [1.0]},
    "a list of one-key dicts": lambda rows: [{"text_features": []}, {"image_features": rows}, {"scaling_factor": 1}],
    "a dict for each image": lambda rows: [{"image_features": row, "text_features": None} for row in rows],
    "a dict for each image, nested": lambda rows: [{"image_features": [row]} for row in rows],
}


class Handler(BaseHTTPRequestHandler):
    """Takes its next step from the server's script: a status, "hang", or a function from embeddings to a reply."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        step = self.server.script.pop(0) if len(self.server.script) > 1 else self.server.script[0]
        if step == "hang":
            self.server.finished.wait()
            return
        images = [Image.open(io.BytesIO(base64.b64decode(image))) for image, _ in body["input_data"]["data"]]
        rows = [[np.mean(image), image.width, *[0.5] * 1022] for image in images]
        reply = json.dumps(step(rows) if callable(step) else "key-1").encode()
        self.send_response(200 if callable(step) else step)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Location", "/elsewhere")
        if step == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setattr(endpoint, "RETRY", endpoint.RETRY.new(backoff_factor=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.finished = [], [SHAPES["a dict of lists"]], threading.Event()
        url = f"http://127.0.0.1:{server.server_port}/score?code=key-2"
        server.config = ImagesConfig(root=tmp_path, encoder=url, api_key="key-1\n")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


def embed(config, count=2):
    return load_encoder(config).embed([np.full((8, 8), grey, np.uint8) for grey in range(count)])


@pytest.mark.parametrize("shape", SHAPES)
def test_each_reply_shape_gives_each_image_its_own_embedding_across_batches(server, shape):
    server.script = [SHAPES[shape]]
    embeddings = embed(server.config, 49)
    assert embeddings.shape == (49, 1024) and embeddings[:, 0].tolist() == list(range(49))
    assert sorted(len(body["input_data"]["data"]) for *_, body in server.requests) == [1, 24, 24]


def test_a_request_holds_the_key_and_the_picture_and_nothing_of_the_header(server, tmp_path):
    write_dicom(tmp_path / "a", np.repeat([[0], [99]], 64, axis=0).astype(np.uint8), PatientName="Smith")
    missing, found = read_files(server.config, ["absent", "a"], {}, embed=True)
    assert (missing.embedding, found.embedding[:2].tolist()) == (None, [127.5, 512])
    ((path, authorization, body),) = server.requests
    ((image, text),) = body["input_data"].pop("data")
    assert (path, authorization, text) == ("/score?code=key-2", "Bearer key-1", "")
    assert body == {"input_data": {"columns": ["image", "text"], "index": [0]}, "params": {}}
    assert Image.open(io.BytesIO(base64.b64decode(image)), formats=["PNG"]).info == {}


def test_429_and_5xx_are_retried_after_the_wait_that_the_server_asks_for(server):
    server.script[:0] = [429, 500, 503]
    started = time.monotonic()
    assert embed(server.config)[:, 0].tolist() == [0, 1]
    assert len(server.requests) == 4 and time.monotonic() - started >= 1


def test_a_hang_is_retried_and_then_is_an_outage(server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(endpoint, "TIMEOUT", urllib3.Timeout(connect=10, read=0.3))
    server.script[:0] = ["hang"]
    assert embed(server.config)[:, 0].tolist() == [0, 1]
    server.script = ["hang"]
    with pytest.raises(ExporterError, match=r"gave no answer \(ReadTimeoutError\)"):
        embed(server.config)
    assert "key-" not in caplog.text


@pytest.mark.parametrize(
    ("step", "message", "requests"),
    [
        (lambda rows: {"image_features": rows[1:]}, "1 embeddings for 2 images", 1),
        (lambda rows: {"image_features": [rows[0], rows[1][1:]]}, "no usable image_features", 1),
        (lambda rows: {"image_features": [[None], [1]]}, "no usable image_features", 1),
        (lambda rows: {"error": "key-1"}, "no usable image_features", 1),
        (lambda rows: None, "no usable image_features", 1),
        (502, "HTTP 502", 5),
        (401, "Check images.api_key", 1),
        (307, "redirects are not followed", 1),
    ],
)
def test_a_bad_reply_is_an_outage_whose_message_holds_no_key(server, step, message, requests):
    server.script = [step]
    with pytest.raises(ExporterError, match=message) as failure:
        embed(server.config)
    assert len(server.requests) == requests and "key-" not in str(failure.value)


def test_a_dead_endpoint_is_an_outage(server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ExporterError, match="gave no answer"):
            embed(ImagesConfig(root=tmp_path, encoder=f"http://127.0.0.1:{closed.getsockname()[1]}/"))


def test_its_identity_is_its_address_without_secrets(server):
    identity = identify(server.config)
    assert identity.name == identity.weights == f"http://127.0.0.1:{server.server_port}/score"
    assert server.requests == []
