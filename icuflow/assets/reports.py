"""Serves each task's report beside the UI, since a web page may not link to a file."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def serving_reports(workspace: Path, host: str) -> Iterator[str]:
    """Yields an address, under which a task's name gives its report. No other file is served."""
    secret = secrets.token_urlsafe()  # so that a page from elsewhere cannot guess the address

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            reports = workspace.glob("tasks/*/report.html")
            report = {f"/{secret}/{path.parent.name}": path for path in reports}.get(self.path)
            if report is None:
                return self.send_error(HTTPStatus.NOT_FOUND, explain="Build the report first.")
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(report.read_bytes())
            return None

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}/{secret}"
        finally:
            server.shutdown()
