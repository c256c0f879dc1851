"""Steps that only put a file in place."""

import json
import shutil
from pathlib import Path
from typing import Any

from icuflow.store.step import Build, Summary


def write_document(build: Build, document: dict[str, Any]) -> Summary:
    build.out.write_text(json.dumps(document, indent=1))
    return Summary()


def copy_output(build: Build, original: Path) -> Summary:
    shutil.copyfile(original, build.out)
    return Summary()


def copy_raw_file(build: Build, file: list[Path]) -> Summary:
    return copy_output(build, file[0])
