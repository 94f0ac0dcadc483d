"""Work the `html` page as a user would, in Chromium or in Firefox."""

import contextlib
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDE = {"width": 1400, "height": 900}
NARROW = {"width": 420, "height": 800}


class Page:
    def __init__(self, page):
        self.page = page

    def load(self, file, link=""):
        # A link that differs only in its hash would not load the page again.
        self.page.goto("about:blank")
        self.open(file, link)

    def open(self, file, link=""):
        self.page.goto(Path(file).resolve().as_uri() + link)
        self.page.evaluate("""async () => {
          for (let note; (note = document.getElementById("loading")); await new Promise(requestAnimationFrame))
            if (note.className === "bad") throw new Error(note.textContent);
        }""")

    def link(self):
        return self.page.evaluate("location.hash")

    def text(self, selector):
        return self.page.locator(selector).first.text_content()

    def tab(self, title):
        self.page.click(f"[role=tab]:text-is('{title}')")

    def back(self):
        self.page.evaluate(
            "new Promise((done) => { addEventListener('popstate', done); history.back(); }).then(() => {})"
        )

    def rows(self, panel):
        """Give each row as its cells by their titles, with its classes, its tooltip and its depth in a tree."""
        return self.page.evaluate(
            """(panel) => {
              const titles = Array.from(document.querySelectorAll(`#${panel} th`), (cell) => cell.textContent);
              return Array.from(document.querySelectorAll(`#${panel} tbody tr`), (row) => ({
                ...Object.fromEntries(titles.map((title, at) => [title, row.cells[at].textContent])),
                classes: row.className,
                name: row.title.split("\\n")[0],
                depth: row.ariaLevel - 1,
              }));
            }""",
            panel,
        )

    def row(self, panel, text):
        return self.page.locator(f"#{panel} tbody tr", has=self.page.get_by_text(text, exact=True)).first

    def menu(self, row, entry):
        row.press("m")
        self.page.locator("#menu button", has_text=entry).first.click()

    def facts(self):
        """Give the facts and the arguments of what is chosen on the timeline."""
        names = self.page.locator("#item dt").all_text_contents()
        return dict(zip(names, self.page.locator("#item dd").all_text_contents(), strict=True))

    def section(self, title):
        """Give the entries of a section of the details, each as its amount and its lines."""
        return self.page.evaluate(
            """(title) => {
              const heading = [...document.querySelectorAll("#item h3")].find((one) => one.textContent === title);
              const cells = [...(heading?.nextElementSibling.children ?? [])];
              const lines = (cell) => {
                const notes = Array.from(cell.querySelectorAll(":scope > div"), (note) => note.textContent);
                return [cell.textContent.slice(0, cell.textContent.length - notes.join("").length), ...notes];
              };
              return cells.flatMap((cell, at) => (at % 2 ? [] : [[cell.textContent, ...lines(cells[at + 1])]]));
            }""",
            title,
        )

    def titles(self):
        """Give the timeline's titles that are in view, from the top, each with its height on the screen."""
        return self.page.evaluate("""() => {
          const found = [...document.querySelectorAll("#titles [data-band]")].filter((title) => title.textContent);
          const pairs = found.map((title) => [title.firstChild.textContent, title.getBoundingClientRect().top]);
          return Object.fromEntries(pairs.sort((a, b) => a[1] - b[1]));
        }""")

    def title(self, text):
        return self.page.locator("#titles .title", has_text=text).first

    def point(self, share, y=None):
        """Give the place on the screen of a share of the time that is shown. Without `y`, it is on the axis."""
        left, right, top = self.page.evaluate("""() => {
          const canvas = document.getElementById("timeline").getBoundingClientRect();
          return [document.getElementById("titles").getBoundingClientRect().right, canvas.right, canvas.top];
        }""")
        return left + share * (right - left), top + 10 if y is None else y

    def drag(self, start, end, y=None):
        self.page.mouse.move(*self.point(start, y))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(end, y))
        self.page.mouse.up()

    def pixel(self, canvas, x, y):
        """Give the colour of a canvas at a place on the screen."""
        return self.page.evaluate(
            """([id, x, y]) => {
              const canvas = document.getElementById(id), { left, top } = canvas.getBoundingClientRect();
              return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data];
            }""",
            [canvas, x, y],
        )

    def chips(self):
        return [chip.removeprefix("✕ ") for chip in self.page.locator("#narrowings button").all_text_contents()]

    def focused(self):
        """Give the id of the element that has the focus, or of the nearest one around it. None if it is lost."""
        return self.page.evaluate(
            "document.activeElement.checkVisibility() ? document.activeElement.closest('[id]')?.id : null"
        )

    def next_frame(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def launch(playwright, browser, scheme):
    """Start a browser that reaches only this machine."""
    if browser == "chromium":
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    settings = {
        "network.dns.disabled": True,
        "layout.css.prefers-color-scheme.content-override": int(scheme == "light"),
    }
    path = shutil.which("firefox-esr")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=settings)


@contextlib.contextmanager
def new_page(browser="chromium", scheme="light"):
    with sync_playwright() as playwright:
        page = launch(playwright, browser, scheme).new_page(viewport=WIDE, color_scheme=scheme)
        page.set_default_timeout(60_000)
        yield page
