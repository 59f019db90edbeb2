"""One Chromium for all tests, and what every page must satisfy in it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
FAULTS = """async () => {
  await new Promise(requestAnimationFrame);
  const found = [], width = document.documentElement.clientWidth;
  const note = (fault, one) => found.push(`${fault}: ${one.outerHTML.slice(0, 120)}`);
  for (const one of document.querySelectorAll("html, .table, li, td, dd, p, h1, figure")) {
    const isWider = one.scrollWidth > one.clientWidth + 1;
    if (isWider || one.getBoundingClientRect().right > width + 1) note("clipped", one);
  }
  for (const one of document.querySelectorAll("figure svg, audio, table")) {
    if (!one.getAttribute("aria-label")) note("no name", one);
  }
  for (const one of document.querySelectorAll("figure svg:not([role=img])")) note("no role", one);
  for (const one of document.images) if (!one.alt || !one.naturalWidth) note("bad picture", one);
  for (const one of document.querySelectorAll(".headline, .highlights, .next li:first-child")) {
    if (one.getBoundingClientRect().bottom > innerHeight) note("below the first screen", one);
  }
  if (window.broken || document.scripts.length != 1) found.push("a user's text ran as a script");
  return found;
}"""


class Seen(NamedTuple):
    """A page's text: that of its first screen, its main figures by title, and all of it."""

    verdict: str
    highlights: dict[str, str]
    text: str


class Browser:
    """Playwright keeps an event loop running, so it lives in a thread of its own."""

    def __init__(self, program):
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._start, program).result()

    def _start(self, program):
        from playwright.sync_api import sync_playwright

        self._playwright, self._problems = sync_playwright().start(), []
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = self._playwright.chromium.launch(executable_path=program, args=[no_lookups])
        self._page, note = browser.new_page(offline=True), self._problems.append
        self._page.on("pageerror", note)
        self._page.on("console", lambda one: one.type in ("error", "warning") and note(one.text))
        self._page.on(
            "request", lambda one: one.url.startswith(("file:", "data:")) or note(one.url)
        )

    def look_at(self, path):
        """Opens a page, wide and narrow, and fails on any fault."""
        return self.do(lambda page: self._checked(page, Path(path).absolute().as_uri()))

    def do(self, action):
        """Calls `action` with the page that is open."""
        return self._thread.submit(action, self._page).result()

    def _checked(self, page, address):
        self._problems.clear()
        page.goto(address)
        for size in (NARROW, WIDE):
            page.set_viewport_size(size)
            assert page.evaluate(FAULTS) == [], size
        assert not self._problems
        cells = (page.locator(f".highlights {tag}").all_inner_texts() for tag in ("h2", "strong"))
        return Seen(
            page.inner_text("header"), dict(zip(*cells, strict=True)), page.inner_text("body")
        )

    def close(self):
        self._thread.submit(self._playwright.stop).result()
        self._thread.shutdown()
