"""Put the `html` page through tasks in a browser. A task asserts what it sees, or gives it for a list of JSON.

Usage: page BROWSER[-dark] MODULE.TASK [ARGUMENT]... [+ MODULE.TASK [ARGUMENT]...]...
"""

import importlib
import itertools
import json
import sys

from driver import WIDE, Page, new_page


def run(page, task, *arguments):
    module, name = task.split(".")
    page.set_viewport_size(WIDE)
    return getattr(importlib.import_module(module), name)(Page(page), *arguments)


def main(browser, *words):
    browser, _, scheme = browser.partition("-")
    tasks = [list(task) for is_plus, task in itertools.groupby(words, lambda word: word == "+") if not is_plus]
    with new_page(browser, scheme or "light") as page:
        errors = []
        requests = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.set_default_timeout(30_000)
        try:
            seen = [run(page, *task) for task in tasks]
        finally:
            assert not errors, errors
        assert all(url.startswith(("file:", "about:")) for url in requests), requests
        print(json.dumps(seen if len(seen) > 1 else seen[0]))


main(*sys.argv[1:])
