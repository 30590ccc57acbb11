"""A stand-in for an OpenAI-compatible chat server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, DROP = object(), object()


def completion(answer, ending="stop"):
    content = answer if isinstance(answer, str | None) else json.dumps(answer)
    return json.dumps({"choices": [{"finish_reason": ending, "message": {"content": content}}]}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(sent)
        report = json.loads(body["messages"][-1]["content"])["report"]
        self.server.requests.append((self.path, self.headers, body))
        self.server.reports.append(report)
        reply, status = self.server.answer(report), 200
        if reply is HANG:
            self.server.finished.wait()
        if reply in (HANG, DROP):
            return
        if isinstance(reply, int):
            reply, status = sent + str(self.headers).encode(), reply
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else completion(reply))

    def log_message(self, *_):
        pass


@contextmanager
def chat_server(answer, tls=None):
    """The server has `url`, and keeps its `requests` and their `reports`.

    `answer(report)` gives what the model says, or the bytes of a whole reply, or HANG or DROP, or a status. A status
    comes with an echo of the request and its key.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.answer, server.requests, server.reports, server.finished = answer, [], [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.finished.set()
            server.shutdown()
