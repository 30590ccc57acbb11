"""The built-in pages."""

from mmc_exporter.config import Config
from mmc_exporter.publish.server import Request, Response
from mmc_exporter.publish.snapshot import Snapshot


def respond(request: Request, snapshot: Snapshot, config: Config) -> Response:
    return Response(200 if request.path == "/" else 404, "text/plain; charset=utf-8", b"The scores are at /metrics.\n")
