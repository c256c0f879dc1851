"""Opens the pages that icuflow writes, as a reader with no network would."""

import re
from contextlib import contextmanager


@contextmanager
def opened(page, path):
    """Fails on an error in the console, a request for anything else, or a broken picture."""
    faults = []
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "request": lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.goto(path.as_uri())
    yield page
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    drawn = page.locator("main").inner_html() if page.locator("main").count() else ""
    assert not re.search(r"NaN|undefined|\[object", drawn + page.locator("body").inner_text())
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not faults


def headings(page, path):
    with opened(page, path):
        return page.locator("h2").all_inner_texts()
