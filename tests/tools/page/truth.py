"""Narrow the page at random through its own controls, and hold every number that it shows against the command line."""

import json
import random
import re
import subprocess
from collections import Counter

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
NO_FILE = re.compile(r"no line information|line \d+")


def assert_shows(text, value, context):
    """The text is the value, to its last digit. An empty one is 0."""
    digits, unit = re.fullmatch(r"([-+]?[\d,.]+) ?(\w*)%?", text.strip() or "0").groups()
    scale = UNITS.get(unit, 1)
    half = 0.5 * 10 ** -len(digits.partition(".")[2]) if digits != "0" else 1e-9
    assert abs(float(digits.replace(",", "")) * scale - value) <= half * scale * 1.0001, (text, value, context)


def exactly(name):
    return "^" + re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) + "$"


def file_name(path):
    return path if path.startswith("[") else path.rsplit("/", 1)[-1]


def label(row):
    """Code without a name goes by its binary's."""
    name = file_name(row["dso"])
    return row["symbol"] if row["symbol"] != "[unknown]" else name if name.startswith("[") else f"[{name}]"


class Trial:
    """A page, and the options that say to the command line what has been done to that."""

    def __init__(self, page, seed, arguments):
        self.page = page
        self.random = random.Random(seed)
        self.arguments = list(arguments)
        self.single = {}
        self.repeated = []
        self.checked = Counter()
        subprocess.run(["tracehost", "run", "html", "-q", "--force", "-o", "truth.html", *arguments], check=True)
        page.load("truth.html")

    def options(self):
        return [f"{key}={value}" if value else key for key, value in [*self.single.items(), *self.repeated]]

    def ask(self, *words):
        line = ["tracehost", "run", *words, "-q", "--format=json", *self.arguments, *self.options()]
        ran = subprocess.run(line, capture_output=True, text=True, check=False)
        assert ran.stdout or "no " in ran.stderr, (line, ran.stderr)
        return json.loads(ran.stdout or "null")

    def check(self, what, text, value, *context):
        assert_shows(text, value, (what, *context, self.options(), self.page.link()))
        self.checked[what] += 1

    def pattern(self, names):
        """Make one from a function's name, in any of the forms that the two dialects might read differently."""
        words = re.findall(r"[A-Za-z_]{3,}", self.random.choice(names)) or ["a"]
        word = self.random.choice(words)
        start = self.random.randrange(len(word) - 2) if len(word) > 2 else 0
        part = word[start : start + self.random.randint(3, 6)]
        forms = ["{}", "{}", "(?i){}", r"\b{}", r"\<{}", "{}|^main$", "[[:alpha:]]{}", r"{}\pL*\z", "(?x) {} # note"]
        return self.random.choice(forms).format(self.random.choice([part, part, part.lower(), word]))

    def drag(self):
        start = self.random.uniform(0.01, 0.7)
        self.page.drag(start, self.random.uniform(start + 0.1, 0.99))
        self.single["--time"] = self.page.chips()[0].split(", ")[1]

    def reset(self):
        self.page.page.click("#reset")
        self.single = {}
        self.repeated = []

    def narrow(self, panel):
        """Do one thing to a table of functions, and the same to the options."""
        page = self.page
        rows = [row for row in page.rows(panel) if row["name"] != "[hidden]"]
        if not rows or len(self.options()) > 3:
            return self.reset()
        at = self.random.randrange(len(rows))
        row = page.page.locator(f"#{panel} tbody tr:not([title^='[hidden]'])").nth(at)
        action = self.random.choice(["range", "range", "focus", "hide", "hide", "menu", "menu", "module", "recursion"])
        # A second focus narrows the first on the page, and widens it on the command line.
        has_focus = "--focus" in self.single
        action = "hide" if action == "focus" and has_focus else action
        if action == "range" and page.page.is_visible("#timeline"):
            self.drag()
        elif action in ("focus", "hide"):
            pattern = self.pattern([one["name"] for one in rows])
            page.page.fill("#search", pattern)
            if page.page.is_visible("#matches"):
                page.page.click(f"#{action}-matches")
                self.add(f"--{action}", pattern)
            page.page.fill("#search", "")
        elif action == "menu":
            entries = {"Focus on it": "--focus", "Hide it": "--hide", "Drop its samples": "--ignore"}
            entry = self.random.choice(list(entries)[has_focus:])
            page.menu(row, entry)
            self.add(entries[entry], exactly(rows[at]["name"]))
        elif action == "module" and panel == "functions":
            page.menu(row, "Hide all of")
            self.add("--hide-module", page.page.evaluate("new URLSearchParams(location.hash).getAll('hideModule')")[-1])
        elif action == "recursion":
            page.menu(row, "Collapse recursion")
            self.single["--collapse-recursion"] = ""

    def add(self, option, pattern):
        if option == "--focus":
            self.single[option] = pattern
        else:
            self.repeated.append((option, pattern))

    def all_rows(self, panel):
        """Give the rows that are shown, and how many there are in all."""
        more = self.page.page.locator(f"#{panel} > button").all_text_contents()
        rows = self.page.rows(panel)
        return rows, len(rows) + sum(int(text.split()[-1].replace(",", "")) for text in more)


class StackTrial(Trial):
    def event(self, *words):
        name = self.page.page.input_value("#event")
        events = self.ask("report", "--limit=0", *words)["events"]
        return next((event for event in events if event["name"] == name), {"rows": [], "tree": [], "period": 0})

    def whole(self):
        """What shares are of. These trials have no negative weights."""
        return self.event("--order=total")["period"] / 100 or 1

    def check_summary(self, event):
        parts = self.page.text("#summary").split(", ")
        if "sample" in parts[0]:
            self.check("summary", parts.pop(0).split()[0], event.get("samples", 0))
        if parts and "sides" not in parts[0]:
            self.check("summary", parts[0].split(": ")[-1], event["period"])

    def check_functions(self):
        event = self.event("--order=total", "--callers", "--callees")
        self.check_summary(event)
        whole = event["period"] / 100 or 1
        rows, count = self.all_rows("functions")
        named = [row for row in event["rows"] if row["symbol"] != "[hidden]"]
        hidden = sum(row["period"] for row in event["rows"] if row not in named)
        assert count == len(named) + bool(hidden), (count, len(named), self.options())
        by_name = {}
        for row in sorted(named, key=lambda row: (-row["period"], -row["total_period"])):
            by_name.setdefault((label(row), file_name(row["dso"])), []).append(row)
        by_name["[hidden]", ""] = [{"period": hidden, "total_period": hidden}]
        pairs = [(row, by_name[row["name"], row["Module"]].pop(0)) for row in rows]
        for row, truth in pairs:
            self.check("function", row["Self"], truth["period"] / whole, row)
            self.check("function", row["Total"], truth["total_period"] / whole, row)
            self.check("function", row["Self cost"], truth["period"], row)
        if pairs:
            at = self.random.choice([0, self.random.randrange(len(pairs))])
            if "dso" in pairs[at][1]:
                self.page.page.locator("#functions tbody tr").nth(at).click()
                self.check_details(pairs[at][1], whole)

    def check_details(self, truth, whole):
        for panel in ("callers", "callees"):
            rows, count = self.all_rows(panel)
            assert count == len(truth[panel]), (panel, rows, truth, self.options())
            for row, call in zip(rows, truth[panel], strict=False):
                self.check("call", row["Share"], call["period"] / whole, row)
            assert {row["name"] for row in rows} <= {label(call) for call in truth[panel]}
        own, total = re.findall(r"[-\d.]+%", self.page.text("#chosen-cost"))
        self.check("function", own, truth["period"] / whole)
        self.check("function", total, truth["total_period"] / whole)
        if truth["symbol"] != "[unknown]" and self.page.page.input_value("#event") not in ("slices", "wall"):
            self.check_code(truth, whole)

    def check_code(self, truth, whole):
        event = f"--event={self.page.page.input_value('#event')}"
        functions = self.ask("annotate", truth["symbol"], "--asm", "--limit=0", event)["functions"]
        function = next(one for one in functions if (one["symbol"], one["dso"]) == (truth["symbol"], truth["dso"]))
        lines = [line for file in function["files"] for line in file["lines"]]
        self.check_lines("line", lines, "line", lambda row: int(row["Line"] or row["Source"].split(":")[-1]), whole)
        if self.page.page.is_enabled("#assembly"):
            self.page.page.check("#assembly")
            self.check_lines("instruction", function["instructions"], "address", lambda row: row["Address"], whole)
            self.page.page.uncheck("#assembly")

    def check_lines(self, what, truths, key, place_of, whole):
        place = (lambda truth: truth[key]) if key == "line" else lambda truth: truth[key].removeprefix("0x")[-7:]
        wanted = sorted((place(one), one["total_period"], one["period"]) for one in truths if one["total_period"])
        shown = [row for row in self.page.rows("code") if row["Total"] and not NO_FILE.fullmatch(row.get("Source", ""))]
        shown.sort(key=lambda row: (place_of(row), float(row["Total"][:-1])))
        assert [place_of(row) for row in shown] == [one[0] for one in wanted], (shown, wanted, self.options())
        for row, (_, total, own) in zip(shown, wanted, strict=True):
            self.check(what, row["Total"], total / whole, row)
            self.check(what, row["Self"], own / whole, row)

    def check_trees(self):
        page = self.page
        direction = self.random.choice(["top-down", "bottom-up"])
        page.tab("Call tree")
        page.page.set_checked("#invert", direction == "bottom-up")
        event = self.event(f"--tree={direction}", "--threshold=0")
        truths = dict(paths((row["depth"], row["symbol"], row) for row in event["tree"]))
        whole = sum(row["total_period"] for row in event["tree"] if row["depth"] == 0) / 100 or 1
        for path, row in paths((row["depth"], row["name"], row) for row in page.rows("tree")):
            self.check("tree", row["Total"], truths[path]["total_period"] / whole, path)
            self.check("tree", row["Self"], truths[path]["period"] / whole, path)
            self.check("tree", row["Cost"], truths[path]["total_period"], path)
        if truths:
            self.check_search([path[-1] for path in truths], whole)
            self.check_flame(truths, whole)
        page.tab("Functions")

    def check_search(self, names, whole):
        """A search matches what --focus would keep."""
        if "--focus" in self.single:
            return
        self.single["--focus"] = self.pattern(names)
        self.page.page.fill("#search", self.single["--focus"])
        kept = sum(row["total_period"] for row in self.event("--tree", "--threshold=0")["tree"] if row["depth"] == 0)
        matched = re.search(r"([\d.]+%) matched|no function matches", self.page.text("#summary"))
        self.check("search", matched[1] or "", kept / whole)
        self.page.page.fill("#search", "")
        del self.single["--focus"]

    def check_flame(self, truths, whole):
        """Go down from the root, each time to the widest box."""
        page = self.page
        page.tab("Flame graph")
        if "Red grew" in page.text("#summary"):
            return
        page.page.press("#flame", "Home")
        path = ()
        for _ in range(3):
            callees = [one for one in truths if one[:-1] == path]
            if not callees:
                break
            page.page.press("#flame", "ArrowDown")
            numbers, name = page.text("#hover").split(": ", 1)
            path = max((one for one in callees if name.startswith(one[-1])), key=lambda one: len(one[-1]))
            self.check("box", numbers.split(", ")[0], truths[path]["total_period"] / whole, path)
            self.check("box", numbers.split(", ")[1], truths[path]["total_period"], path)


def paths(rows):
    """From the depths and names of a tree's rows, give each one's path."""
    path = ()
    for depth, name, row in rows:
        path = (*path[:depth], name)
        yield path, row


def stacks(page, seed, steps, *arguments):
    trial = StackTrial(page, seed, arguments)
    page.tab("Functions")
    for _ in range(int(steps)):
        trial.check_functions()
        trial.check_trees()
        trial.narrow("functions")
    return trial.checked


class ComparisonTrial(Trial):
    def check_headline(self, diff):
        summary = self.page.text("#summary")
        numbers = re.search(r"went from (.*?) to (.*?) \((.*?)\)", summary)
        assert bool(numbers) == ("cost_significant" in diff), summary
        if not numbers:
            return
        self.check("headline", numbers[1], diff["before"]["cost"])
        self.check("headline", numbers[2], diff["after"]["cost"])
        line = ["tracehost", "run", "diff", "-q", *self.arguments, *self.options()]
        table = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        certainty = re.search(r"\(\S+\)\. (Noise is|Both are).*", table)
        assert certainty is None or certainty[0] in summary, (summary, table)

    def check_row(self, row, truth):
        self.check("change", row["Share was"], truth["before_percent"], row)
        self.check("change", row["Share is"], truth["after_percent"], row)
        self.check("change", row["Points"], truth["change"], row)
        if "Change" not in row:
            assert (row["Noise"] == "") == truth["significant"], (row, truth)
            return
        self.check("change", row["Before"], truth["before"]["cost"], row)
        self.check("change", row["After"], truth["after"]["cost"], row)
        if truth["cost_change_percent"] is not None:
            self.check("change", row["Change"], truth["cost_change_percent"], row)
        is_certain = truth["cost_significant"] or truth["before"]["cost_error"] + truth["after"]["cost_error"] == 0
        assert (row["Noise"] == "") == is_certain, (row, truth)

    def check_all(self):
        by = self.random.choice(["self", "total"])
        self.page.page.set_checked("#byTotal", by == "total")
        diff = self.ask("diff", f"--by={by}")
        # It does not compare with a side that has no samples.
        if not diff or not diff["rows"]:
            return
        self.check_headline(diff)
        rows, count = self.all_rows("compare")
        truths = {row["symbol"]: row for row in diff["rows"]}
        assert count == len(truths), (rows, truths.keys(), self.options())
        for row in rows:
            self.check_row(row, truths[row["name"]])


def comparison(page, seed, steps, *arguments):
    trial = ComparisonTrial(page, seed, arguments)
    page.tab("Comparison")
    for _ in range(int(steps)):
        trial.check_all()
        trial.narrow("compare")
    return trial.checked


class TraceTrial(Trial):
    def check_slices(self, trace):
        self.page.tab("Slices")
        rows, count = self.all_rows("slices")
        truths = {row["name"]: row for row in trace["slices"]}
        assert count == len(truths), (count, len(truths), self.options())
        for row in rows:
            for title, key in [
                ("Total", "total_ns"),
                ("Self", "self_ns"),
                ("Count", "count"),
                ("Longest", "longest_ns"),
            ]:
                self.check("slice", row[title], truths[row["Slice"]][key], row)

    def check_threads(self, trace):
        self.page.tab("Threads")
        running = Counter()
        for row in trace["threads"]:
            running[row["tid"]] += row["cpu_ns"]
        rows = self.page.rows("threads")
        for row in rows:
            self.check("thread", row.get("Running", ""), running[int(row["Thread"].split()[-1])], row)
        return rows

    def check_path(self, row):
        """Choose a thread, and hold its critical path against that of `waits`."""
        page = self.page
        page.row("threads", row["Thread"]).click()
        self.single["--tid"] = row["Thread"].split()[-1]
        truth = self.ask("waits", "--critical-path", "--limit=8")["critical_path"]
        entries = page.section("Critical path")
        causes = sorted(truth["causes"], key=lambda cause: -cause["duration_ns"])
        assert len(entries) == len(causes) + bool(truth["other_causes_ns"]), (entries, truth)
        for (amount, text, *_), cause in zip(entries, causes, strict=False):
            length, share = amount.split("  ")
            self.check("cause", length, cause["duration_ns"], text)
            self.check("cause", share, 100 * cause["duration_ns"] / truth["duration_ns"], text)
            twins = [other for other in causes if other["duration_ns"] == cause["duration_ns"]]
            assert len(twins) > 1 or re.search(rf"{cause['tid']}\b.*: {cause['state']}", text), (text, cause)
        self.check_slices(self.ask("report", "--limit=0")["trace"])
        page.page.locator("#narrowings button").last.click()
        del self.single["--tid"]


def trace(page, seed, steps, *arguments):
    trial = TraceTrial(page, seed, arguments)
    for _ in range(int(steps)):
        truth = trial.ask("report", "--limit=0")["trace"]
        trial.check_slices(truth)
        threads = [row for row in trial.check_threads(truth) if row.get("Running", "0") != "0"]
        if threads and not any(word.startswith("--") for word in arguments):
            trial.check_path(trial.random.choice(threads))
        trial.drag()
    return trial.checked
