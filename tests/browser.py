"""Debian's Chromium, with a record of all that a page asks for or complains of."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# The contrast ratios of WCAG 2, against the nearest background that is painted.
_FAINT = """() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? ground(node.parentElement) : colour;
  };
  return [...document.body.querySelectorAll('*')].filter(node => {
    if (!node.checkVisibility()) return false;
    const style = getComputedStyle(node);
    const text = [...node.childNodes].some(child => child.nodeType === Node.TEXT_NODE && child.data.trim());
    if (!text && !(node.matches('figure path') && style.stroke !== 'none')) return false;
    const ink = !text ? style.stroke : node instanceof SVGElement ? style.fill : style.color;
    const ratio = light(ink) / light(ground(node));
    return Math.max(ratio, 1 / ratio) < (text ? 4.5 : 3);
  }).map(node => node.outerHTML.slice(0, 80));
}"""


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


def too_faint(page):
    """Each text whose contrast is under 4.5 to 1, and each line of a chart whose contrast is under 3 to 1."""
    return page.evaluate(_FAINT)
