"""A server of our own that stands in for PhysioNet."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        self.server.served.append(self.path)
        outputfile.write(source.read()[: -1 if self.path in self.server.cut else None])

    def log_message(self, *_):
        pass


@contextmanager
def publishing(folder):
    """The server lists what it has `served`, and ends each path in `cut` a byte early."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.served, server.cut = [], []
        server.mirror = ["--mirror", f"http://127.0.0.1:{server.server_port}"]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
