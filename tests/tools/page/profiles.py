"""Everyday tasks with a profile: finding a line, narrowing, comparing, linking and going back."""

import itertools
from pathlib import Path

from driver import NARROW, WIDE

HOT_LINE = "std::find_if_not(entries.begin()"


def hottest(page):
    return next(row for row in page.rows("code") if row["classes"] == "hottest")


def follows_a_function_to_its_instruction(page, file):
    """By keyboard alone, and again from the link."""
    page.load(file)
    keyboard = page.page.keyboard
    keyboard.press("/")
    keyboard.type("Catalog::lookup$")
    keyboard.press("Shift+Tab")
    keyboard.press("ArrowLeft")
    page.row("functions", "Catalog::lookup").press("Enter")
    assert page.rows("callers")[0]["Called by"] == "write_invoices"
    assert HOT_LINE in hottest(page)["Source"]
    page.page.press("#assembly", "Space")
    instruction = hottest(page)["Address"]
    page.load(file, page.link())
    assert hottest(page)["Address"] == instruction


def takes_source_from_the_readers_folder(page, file, folder):
    page.load(file, "#view=functions&chosen=Catalog::lookup")
    before = hottest(page)
    assert page.text("#disclosure") == "" and "orders.cpp:" in before["Source"], before
    page.page.set_input_files("#source-folder", Path(folder).resolve())
    page.page.wait_for_selector("#code tr.soft")
    after = hottest(page)
    assert HOT_LINE in after["Source"] and before["Source"].endswith(f":{after['Line']}"), after
    assert after["Total"] == before["Total"]


def searches(page, file):
    """Of the stacks that the test's `shop` has."""
    page.load(file)
    for group in ("", "module", "thread"):
        page.page.select_option("#group", group)
        page.page.fill("#search", "order")
        assert page.text("#summary").endswith(" 10.00% matched"), page.text("#summary")
    page.page.select_option("#group", "")
    page.page.fill("#search", "order(")
    assert "unclosed group" in page.text("#search-problem") and "matched" not in page.text("#summary")
    page.page.fill("#search", "ORDER")
    assert "no function matches" in page.text("#summary")
    # A pattern that would take a backtracking engine years.
    page.page.fill("#search", "(a*)*b")
    assert page.text("#summary").endswith(" 0.50% matched")

    page.tab("Call tree")
    page.page.fill("#search", "^tiny")
    rows = [(row["name"], row["classes"]) for row in page.rows("tree")]
    assert rows == [("main", ""), ("side", ""), ("tiny", "marked"), ("step", ""), ("tiny_leaf", "marked")], rows
    page.page.click("#hide-matches")
    page.tab("Functions")
    assert page.chips() == ["hide ^tiny"] and not any("tiny" in row["name"] for row in page.rows("functions"))

    page.page.fill("#search", "total")
    page.menu(page.row("functions", "Order::total"), "Make it the root")
    page.page.fill("#search", "")
    assert [row["name"] for row in page.rows("functions")] == ["sum", "Order::total"]
    page.menu(page.row("functions", "Order::total"), "Collapse what it calls")
    assert [(row["name"], row["Self"]) for row in page.rows("functions")] == [("Order::total", "100.00%")]


def links_hold_names(page, file, other):
    """The other page has more functions, and so other numbers for these."""
    page.load(file, "#view=tree&search=tiny_leaf")
    page.row("tree", "tiny_leaf").click()
    page.page.fill("#search", "")
    page.menu(page.row("tree", "step"), "Collapse recursion")
    page.load(other, page.link())
    chosen = [(row["name"], row["depth"]) for row in page.rows("tree") if "chosen" in row["classes"]]
    assert chosen == [("tiny_leaf", 4)] and page.text("#chosen") == "tiny_leaf", chosen
    page.load(other, "#view=x&range=9..1&path=gone&hide=(&item=a&item=b&window=3&thread=7&__proto__=1")
    assert page.chips() == ["7 (not on this page)", "hide ( (unclosed group)"]


def back_undoes_one_step(page, file):
    page.load(file)
    keyboard = page.page.keyboard

    def type_search(text):
        page.page.focus("#search")
        keyboard.press("End")
        keyboard.type(text)
        keyboard.press("Enter")

    def turn_wheel():
        # Several notches in one frame, since a loaded machine could put a pause between two.
        page.page.evaluate("""() => { for (let notch = 0; notch < 4; notch++) document.getElementById("timeline")
          .dispatchEvent(new WheelEvent("wheel", { ctrlKey: true, deltaY: -50, clientX: 800 })); }""")

    steps = [
        lambda: page.page.click("#zoom-in"),
        lambda: page.page.click("#zoom-in"),
        turn_wheel,
        lambda: page.page.press("#timeline", "d"),
        lambda: page.drag(0.2, 0.8),
        lambda: page.page.click("#flame", position={"x": 5, "y": 25}),
        lambda: type_search("t"),
        lambda: type_search("o"),
        lambda: page.page.fill("#search", "parse"),
        lambda: page.tab("Functions"),
    ]
    shown = "[search.value, titles.lastChild.textContent, timeline.toDataURL().length, summary.value, details.hidden]"
    states = []
    for step in steps:
        page.page.evaluate("document.activeElement.blur()")
        page.page.mouse.move(0, 0)
        states.append(page.page.evaluate(shown))
        step()
    for state in reversed(states):
        page.back()
        assert page.page.evaluate(shown) == state, (page.link(), state)
    assert page.link() == ""


def more_rows_and_the_zoom_survive_a_choice(page, file):
    page.load(file, "#view=functions")
    first = len(page.rows("functions"))
    page.page.click("#functions > button")
    shown = len(page.rows("functions"))
    page.page.locator("#functions tbody tr").nth(shown - 1).click()
    assert first < shown == len(page.rows("functions")) and page.rows("functions")[-1]["classes"] == "chosen"
    page.tab("Call tree")
    while page.page.is_visible("#tree > button"):
        shown = len(page.rows("tree"))
        page.page.click("#tree > button")
        assert len(page.rows("tree")) > shown
    page.tab("Flame graph")
    page.page.click("#flame", position={"x": 5, "y": 45})
    zoom = [part for part in page.link().split("&") if part.startswith("zoom=")]
    page.page.locator("#callers tbody tr").first.click()
    assert len(zoom) == 2 and "&".join(zoom) in page.link(), page.link()
    page.page.fill("#search", "^main$")
    page.page.click("#hide-matches")
    page.page.select_option("#group", "thread")
    assert page.chips()[0] == "zoom Order::total"


def focus_is_never_lost(page, file):
    page.load(file, "#view=functions")
    keyboard = page.page.keyboard
    row = page.page.locator("#functions tbody tr").nth(1)
    presses = [
        (page.page.locator("#functions > button"), "Enter", "functions"),
        (row, "Enter", "functions"),
        (page.page.locator("#callers tbody tr").first, "Enter", "callers|details|actions"),
        (page.page.locator("#close"), "Enter", None),
        (page.page.locator("#functions th button").first, "Enter", "functions"),
    ]
    for target, key, place in presses:
        target.press(key)
        assert page.focused() and (place is None or page.focused() in place.split("|")), (place, page.focused())
    for _ in range(2):
        row.press("m")
        for key in ("ArrowDown",) * 4 + ("Enter",):
            keyboard.press(key)
        assert page.focused() == "functions"
    page.page.fill("#search", "tiny")
    page.page.press("#hide-matches", "Enter")
    assert page.focused() == "search"
    for left in (2, 1, 0):
        page.page.locator("#narrowings button").first.press("Enter")
        assert len(page.chips()) == left and page.focused() == ("narrowings" if left else "search")
    row.press("Enter")
    page.page.press("#actions", "Enter")
    for _ in range(2):
        keyboard.press("Escape")
        assert page.focused()
    assert page.page.is_hidden("#details")
    row.focus()
    page.page.evaluate("location.hash = 'view=graph'")
    page.page.wait_for_selector("#flame")
    assert page.focused()


def the_flame_graph_has_every_depth(page, file, depth):
    page.load(file)
    page.page.focus("#flame")
    page.page.evaluate(
        """(depth) => { for (let level = 0; level < depth; level++)
          document.getElementById("flame").dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" })); }""",
        int(depth),
    )
    assert f": level{depth} " in page.text("#hover"), page.text("#hover")
    page.tab("Call tree")
    page.page.fill("#search", f"level{depth}")
    marked = page.page.locator("#tree .marked")
    box = page.page.locator("#tree").bounding_box()
    assert marked.count() == 1 and box["y"] < marked.bounding_box()["y"] < box["y"] + box["height"]


def the_cursor_shows(page, file):
    """It has both a dark and a light line, whatever it lies on."""
    page.load(file)
    box = page.page.locator("#flame").bounding_box()

    def edge():
        return {tuple(page.pixel("flame", box["x"] + 50, box["y"] + y)) for y in range(16, 21)}

    assert not edge() & {(0, 0, 0, 255), (255, 255, 255, 255)}
    page.page.keyboard.press("Tab")
    page.page.press("#flame", "ArrowDown")
    assert edge() >= {(0, 0, 0, 255), (255, 255, 255, 255)}, edge()


def compares_by_cost(page, file):
    """`kept` got cheaper, though its share grew, and `removed` is gone."""
    page.load(file, "#zoom=main&zoom=kept")
    box = page.page.locator("#flame").bounding_box()
    red, _, blue, _ = page.pixel("flame", box["x"] + 600, box["y"] + 45)
    assert blue > red + 50, (red, blue)
    page.tab("Comparison")
    assert "The total went from 1,000 to 100 (-90.0%). Noise is" in page.text("#summary")
    page.menu(page.row("compare", "removed"), "Focus on it")
    [row] = page.rows("compare")
    assert [row["Before"], row["After"], row["Change"]] == ["800", "0", "-100.0%"], row
    page.row("compare", "removed").click()
    assert page.text("#chosen-cost") == "in before: self 100.00%, total 100.00%"


def compares_only_what_both_recorded(page, file):
    """`short` ends at 10 ms, and `long` at 50."""
    page.load(file, "#view=compare")
    page.drag(0.5, 0.9)
    assert not page.rows("compare") and "The range lies outside short" in page.text("#compare")
    page.drag(0.05, 0.9)
    assert page.rows("compare") and "went from" in page.text("#summary")


def a_hidden_root_keeps_its_callees(page, file):
    page.load(file, "#view=functions")
    page.menu(page.row("functions", "a"), "Make it the root")
    page.menu(page.row("functions", "a"), "Hide it")
    totals = {row["name"]: row["Total"] for row in page.rows("functions")}
    assert totals == {"c": "50.00%", "d": "40.00%", "[hidden]": "10.00%", "b": "50.00%"}, totals


def a_wait_has_its_stack(page, file):
    page.load(file, "#view=threads&threadSearch=sleep")
    page.page.locator("#threads tbody tr").first.click()
    stacks = [note for entry in page.section("Critical path") for note in entry[2:]]
    assert "nanosleep" in " ".join(stacks), page.section("Critical path")
    return [row["Thread"] for row in page.rows("threads")]


def is_laid_out(page, file, *tabs):
    """Nothing sticks out, and the widest column has the names. Leaves a screenshot of each tab beside the file."""
    for size, title in itertools.product((WIDE, {"width": 1100, "height": 600}, NARROW), tabs):
        page.page.set_viewport_size(size)
        if title == tabs[0]:
            page.load(file)
        page.tab(title)
        if title != "Flame graph":
            page.page.locator("[role=tabpanel]:not([hidden]) tbody tr").first.click()
            headings = page.page.locator("[role=tabpanel] th:visible").all()
            widest = max(headings, key=lambda heading: heading.bounding_box()["width"])
            assert widest.text_content() in ("Function", "Slice", "Thread", "Process", "What", "Message"), title
            assert widest.bounding_box()["width"] > 190, (title, size)
        assert page.page.locator("[role=tabpanel]:not([hidden])").bounding_box()["height"] > 50, (title, size)
        assert page.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (title, size)
        page.page.screenshot(path=f"{file}-{title}-{size['width']}.png")
    for width in (200, 100, 1100):
        page.page.set_viewport_size({"width": width, "height": 600})
        page.next_frame()
    paper = page.page.evaluate("getComputedStyle(document.body).backgroundColor")
    return {"title": page.page.title(), "paper": paper, "problems": page.text("#problems")}


def table(page, file, link, panel):
    """Give a tab's rows and its summary."""
    page.load(file, link)
    return {"rows": page.rows(panel), "summary": page.text("#summary"), "titles": list(page.titles())}
