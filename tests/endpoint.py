"""A stand-in for a MedImageInsight endpoint: an image's embedding is its 4 × 4 thumbnail."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

from tests.dicom_files import write_dicom


@contextmanager
def thumbnail_endpoint():
    """The server has `url`, counts `images`, and answers 401 while `refusing`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input_data"]["data"]
            pictures = (Image.open(io.BytesIO(base64.b64decode(row[0]))).convert("L").resize((4, 4)) for row in rows)
            features = [np.asarray(picture).ravel().tolist() for picture in pictures]
            server.images += len(rows)
            self.send_response(401 if server.refusing else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"image_features": features}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.images, server.refusing = f"http://127.0.0.1:{server.server_port}/score", 0, False
        server.handle_error = lambda *_: None  # its clients get killed
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def with_files(rows, root, **tags):
    """The rows, each with a small DICOM file of its own under `root`."""
    for row in rows:
        random = np.random.default_rng(list(row["image_id"].encode()))
        pixels = random.integers(0, 256, (8, 8), np.uint8).repeat(2, axis=0).repeat(2, axis=1)
        write_dicom(
            root / f"{row['image_id']}.dcm", pixels, KVP=int(random.integers(90, 125)), ViewPosition="LL", **tags
        )
    return [row | {"image_path": f"{row['image_id']}.dcm"} for row in rows]
