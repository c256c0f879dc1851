"""The files that carry a task's preprocessing into a bundle, and finished files back in."""

import json
import shutil
from pathlib import Path
from typing import Any

from icuflow.pipeline.store.step import Build, Summary


def write_definitions(build: Build, definitions: dict[str, Any]) -> Summary:
    build.out.write_text(json.dumps(definitions, indent=1))
    return Summary({"concepts": len(definitions["concepts"])})


def copy_in(build: Build, file: list[Path]) -> Summary:
    shutil.copyfile(file[0], build.out)
    return Summary()
