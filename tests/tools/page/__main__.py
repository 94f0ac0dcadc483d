"""Put the `html` page through a task in a browser. A task asserts what it sees, or prints it as JSON.

Usage: page BROWSER[-dark] MODULE.TASK [ARGUMENT]...
"""

import importlib
import json
import sys

from driver import Page, new_page


def main(browser, task, *arguments):
    browser, _, scheme = browser.partition("-")
    module, name = task.split(".")
    with new_page(browser, scheme or "light") as page:
        errors = []
        requests = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        try:
            seen = getattr(importlib.import_module(module), name)(Page(page), *arguments)
        finally:
            assert not errors, errors
        assert all(url.startswith(("file:", "about:")) for url in requests), requests
        print(json.dumps(seen))


main(*sys.argv[1:])
