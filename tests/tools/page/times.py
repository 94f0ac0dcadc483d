"""Time the page for the benchmark. A time runs from before an action's input to the frame that shows its result."""

import statistics
import time

ROUNDS = 5


def timed(page, action):
    start = time.monotonic()
    action()
    page.next_frame()
    return round(1000 * (time.monotonic() - start))


def click(page, selector, x=10, y=10, button="left"):
    """Give the action, with its place found beforehand: a user does not wait for the driver to look for it."""
    box = page.page.locator(selector).first.bounding_box()
    return lambda: page.page.mouse.click(box["x"] + x, box["y"] + y, button=button)


def tab(page, title):
    return click(page, f"[role=tab]:text-is('{title}')")


def typing(page, text):
    page.page.focus("#search")
    return lambda: page.page.keyboard.insert_text(text)


def dragging(page, start, end):
    """A range is selected as the button is let go."""
    page.page.mouse.move(*page.point(start))
    page.page.mouse.down()
    page.page.mouse.move(*page.point(end))
    page.next_frame()
    return page.page.mouse.up


def grouping(page, group):
    select = page.page.locator("#group").element_handle()
    return lambda: select.evaluate(
        "(one, value) => { one.value = value; one.dispatchEvent(new Event('change')); }", group
    )


def stack_actions(page, name):
    """Each is made only once those before it have run."""
    yield "zoom", click(page, "#flame", 20, 60)
    yield "search", typing(page, name)
    yield "range", dragging(page, 0, 0.3)
    yield "reset", click(page, "#reset")
    yield "bottom-up", click(page, "#invert", 5, 5)
    yield "back", page.back
    yield "by thread", grouping(page, "thread")
    yield "by module", grouping(page, "module")
    yield "by function", grouping(page, "")
    yield "call tree", tab(page, "Call tree")
    yield "search the tree", typing(page, name)
    yield "hide matches", click(page, "#hide-matches")
    yield "functions", tab(page, "Functions")
    yield "choose the hottest", click(page, "#functions tbody tr")
    yield "search functions", typing(page, f"{name}_box_1")
    yield "focus", click(page, "#focus-matches")
    yield "range of functions", dragging(page, 0.1, 0.9)
    typing(page, "paint")()
    page.next_frame()
    yield "hide functions", click(page, "#hide-matches")


def medians(rounds):
    return {label: statistics.median(times[label] for times in rounds) for label in rounds[0]}


def stack_times(page, file, name):
    """Give each action's median milliseconds. Each round loads the page anew, so that nothing is remembered."""
    rounds = []
    for _ in range(ROUNDS):
        page.page.goto("about:blank")
        times = {"open": timed(page, lambda: page.open(file))}
        rounds.append(times | {label: timed(page, action) for label, action in stack_actions(page, name)})
    return medians(rounds)


def slice_times(page, file):
    """Give the milliseconds to open, and those of a frame while the timeline zooms in, pans and zooms out."""
    opening = timed(page, lambda: page.open(file))
    page.page.focus("#timeline")
    keys = "w" * 20 + "d" * 20 + "s" * 20
    times = [timed(page, lambda key=key: page.page.keyboard.press(key)) for key in keys]
    return {"open": opening, "median frame": statistics.median(times), "longest frame": max(times)}
