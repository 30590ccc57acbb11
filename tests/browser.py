"""Debian's Chromium, with a record of all that a page asks for or complains of."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browser_page(width=1200):
    """A tab. Its `requests` are the addresses that it fetched, and its `errors` what the console said."""
    program = shutil.which("chromium")
    assert program, "Chromium is not installed. `make test` installs it."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(viewport={"width": width, "height": 800})
        page.requests, page.errors = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("console", lambda message: page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
