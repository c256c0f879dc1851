"""A server of our own that stands in for PhysioNet."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from click.testing import CliRunner

from icuflow.cli import main
from tests.studies import blocks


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


def follow_the_first_study(page, real_data, models):
    """Its commands as printed, in this folder, with one seed. Returns what each one said."""
    site, study, said = Path("site").absolute(), Path("study.toml"), {}
    (site / "challenge-2012").mkdir(parents=True)
    (site / "challenge-2012/1.0.0").symlink_to(real_data / "challenge-2012")
    with publishing(site) as server:
        for line in "".join(blocks(page, "sh")).splitlines():
            _, name, *arguments = line.split()
            result = CliRunner().invoke(
                main, [name, *arguments, *server.mirror * (name == "fetch")]
            )
            assert result.exit_code == 0, result.output
            said[name] = result.output
            if name == "init":
                quick = f"{models}seeds = [42]\n"
                study.write_text(re.sub(r"models = .*\nseeds = .*\n", quick, study.read_text()))
    return said
