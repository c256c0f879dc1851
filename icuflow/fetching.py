"""Downloads the open data sets from PhysioNet."""

import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from icuflow.errors import StepFailed, UserError
from icuflow.files import replacing, sha256
from icuflow.pipeline.layouts import Layout, layout_of, source_kinds
from icuflow.pipeline.settings import require_known
from icuflow.store.step import Progress

_SECONDS_OF_SILENCE = 60
_AT_ONCE = 4
_CHECKSUM = re.compile(r"(?m)^([0-9a-f]{64})\s+\*?(?:\./)?((?:\w+/)*\w[\w.-]*)\s*$")


def layout_with(name: str) -> Layout:
    """That of the open data set."""
    layouts = {n: layout for layout in map(layout_of, source_kinds()) for n in layout.open_data}
    require_known("NAME", [name], layouts)
    return layouts[name]


def fetch(name: str, folder: Path, mirror: str, progress: Progress) -> tuple[int, int, str]:
    """Returns how many files there are, how many had a checksum to match, and their terms."""
    layout = layout_with(name)
    if not re.match(r"https?://", mirror):
        raise UserError("--mirror must start with https:// or http://.")
    data_set = layout.open_data[name]
    home = f"{mirror.rstrip('/')}/{data_set.project}"
    named = [*data_set.files, *(file for x in data_set.folders for file in _listed(home, x))]
    with _opened(f"{home}/SHA256SUMS.txt", may_be_absent=bool(named)) as reply:
        listing = reply.read(10**7).decode(errors="replace") if reply else ""
    checksums = {file: checksum for checksum, file in _CHECKSUM.findall(listing)}
    tables = {f"{table.lower()}.csv.gz" for table in layout.tables}
    files = named or [f for f in checksums if Path(f).name.lower() in tables]
    if not named and len(files) < len(tables):
        raise StepFailed(f"{home}/SHA256SUMS.txt does not list the tables of {name}.")
    files += ["LICENSE.txt"] if "LICENSE.txt" in checksums else []
    for file in checksums.keys() & files:  # it may be the full database, which took a day to get
        if (folder / file).exists() and sha256(folder / file) != checksums[file]:
            raise UserError(
                f"{folder / file} is not that of {name}. Delete it, or name a new folder."
            )

    def get(number: int) -> None:
        if not (folder / (file := files[number])).exists():
            title = f"{file} ({number + 1} of {len(files)})"
            _download(f"{home}/{file}", folder / file, checksums.get(file), title, progress)

    # A folder has thousands of small files, where the wait for each reply is what takes the time.
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        numbers = range(len(files))
        list(pool.map(get, numbers, buffersize=_AT_ONCE) if data_set.folders else map(get, numbers))
    credit = f"{data_set.credit}, https://physionet.org/content/{data_set.project}/"
    terms = f"Cite: {credit}\nLicence: {data_set.licence}\n"
    if not (folder / "CREDIT.txt").exists():
        (folder / "CREDIT.txt").write_text(terms)
    return len(files), len(checksums.keys() & files), terms


def _listed(home: str, folder: str) -> list[str]:
    with _opened(f"{home}/{folder}/") as reply:
        assert reply
        page = reply.read(10**8).decode(errors="replace")
    if not (names := sorted(set(re.findall(r'href="(\w+\.\w+)"', page)))):
        raise StepFailed(f"{home}/{folder}/ lists no files.")
    return [f"{folder}/{name}" for name in names]


@contextmanager
def _opened(url: str, may_be_absent: bool = False) -> Iterator[http.client.HTTPResponse | None]:
    try:
        with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as reply:
            yield reply
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
    ) as error:
        if not (may_be_absent and getattr(error, "code", None) == 404):
            raise StepFailed(f"Cannot download {url}: {error}. Finished files are kept.") from None
        yield None


def _download(url: str, path: Path, checksum: str | None, title: str, progress: Progress) -> None:
    with _opened(url) as reply, replacing(path) as partial:
        assert reply
        size = reply.length
        with partial.open("wb") as file:
            while block := reply.read(1 << 16):
                file.write(block)
                progress(title, file.tell() / size if size else 0)
        is_page = reply.headers.get_content_type() == "text/html"
        if sha256(partial) != checksum if checksum else reply.length or is_page:
            raise StepFailed(f"{url} arrived damaged, or is not the published file. Run again.")
