from pathlib import Path
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    """Whatever comes from data or a study is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(values)
