"""Everyday tasks with a trace: a slow start-up, a waker, a log line, and a page that was written with filters."""

import json
import re
import subprocess
from pathlib import Path

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos
from truth import assert_shows

APP = "androidx.benchmark.integration.macrobenchmark.target"
MAIN_THREAD = "enchmark.target 7663"


def tracehost(*words):
    return subprocess.run(["tracehost", "run", *words], check=True, capture_output=True, text=True).stdout


def load_trace(page, trace, *options):
    tracehost("html", "--force", "-o", "trace.html", "-i", trace, *options)
    page.load("trace.html")


def shown_time(page):
    return page.text("#titles > :last-child")


def assert_explains(page, truth, thread):
    """The details have the numbers of `android-metrics`."""
    assert_shows(page.facts()["Duration"].split(", ")[0], truth["duration_ns"], "duration")
    for state in page.facts()["States"].split(", "):
        name, length = state.split(" ", 1)
        assert_shows(length, truth[thread][f"{name}_ns"], state)
    causes = [*truth["critical_path"]["causes"], {"duration_ns": truth["critical_path"]["other_causes_ns"]}]
    lists = {
        "Longest slices": truth["longest_slices"],
        "Longest waits": truth["longest_waits"],
        "Critical path": causes,
    }
    for title, rows in lists.items():
        for entry, row in zip(page.section(title), rows, strict=True):
            assert_shows(entry[0].split("  ")[0], row["duration_ns"], entry)
            assert row.get("name", row.get("state", "other causes")) in entry[1], (entry, row)


def shows_why_the_app_started_slowly(page, trace):
    metrics = json.loads(tracehost("android-metrics", "--format=json", "-i", trace))
    load_trace(page, trace)
    assert page.text("#item h2") == f"Start-up of {APP}"
    assert page.facts()["Duration"] == "156.5 ms, warm, 154.6 ms to initial display, 659.6 ms to full display"
    assert_explains(page, metrics["startups"][0], "main_thread")
    amount, who, where = page.section("Critical path")[0]
    assert amount.startswith("100.1 ms") and who == f"{MAIN_THREAD}: sleeping" and where.startswith("in sleep < perf")
    step = page.section("Critical path")[1][2].removeprefix("its longest step, of ").removesuffix(", was")
    assert_shows(step, metrics["startups"][0]["critical_path"]["causes"][1]["longest_step_ns"], "step")
    assert page.section("Longest slices")[0] == ["106.5 ms", "activityResume"]

    titles = list(page.titles())
    assert titles[:5] == ["1 start-up", "1 missed frame", "CPUs", "Counters", "system_server 1858"], titles
    assert titles[titles.index(MAIN_THREAD) - 1] == f"{APP} 7663"
    assert page.title("kcompactd0").locator(".shrinking > span").all_text_contents() == ["", "kcompactd0 84"]
    assert page.page.locator("#timeline-extent").bounding_box()["height"] < 8000

    page.page.locator("#item .entries a").first.click()
    facts = page.facts()
    assert [facts["Duration"], facts["Woken by"]] == ["100.1 ms", "timer or interrupt"], facts
    assert facts["Start"].startswith("157479.816988s") and facts["Inside"].startswith("sleep < ")

    page.page.locator("#marks tbody tr").nth(1).click()
    assert page.facts()["Why"] == "App Deadline Missed; late: app" and "ll.splashscreen 2380" in page.titles()
    assert_explains(page, metrics["worst_frames"][0], "thread")
    page.page.click("#item button:text-is('Close')")
    assert page.page.is_hidden("#item")


def finds_pins_and_follows(page, trace):
    load_trace(page, trace)
    page.page.locator("#item .entries a", has_text="sleeping").nth(2).click()
    assert page.facts()["Woken by"] == "binder:1858_B 2970 of system_server"
    page.page.click("#item button:has-text('Pin beside')")
    titles = [title for title in page.titles() if not title.startswith("▸")]
    assert titles[2].startswith(MAIN_THREAD) and titles[3].startswith("binder:1858_B 2970"), titles
    pinned = page.titles()[titles[3]]
    page.page.evaluate("document.getElementById('timeline-box').scrollTop = 3000")
    page.next_frame()
    assert page.titles()[titles[3]] == pinned and "CPUs" not in page.titles()
    page.page.click("#item dd a:has-text('binder:1858_B')")
    assert page.text("#item h2").startswith("Running on CPU") and page.facts()["Process"] == "system_server 1858"
    page.page.click("#item dd a:has-text('binder reply')")
    assert "binder transaction on enchmark.target 7663" in page.section("Flows from")[0][1]
    link = page.link()
    facts = page.facts()
    page.load("trace.html", link)
    assert page.facts() == facts and "binder:1858_B 2970 system_server" in page.titles()

    page.load("trace.html")
    for text, wanted in [
        ("SurfaceFlinger 5", "surfaceflinger 513"),
        ("QMon", "QMon 11312"),
        ("cpufreq", "CPU 0 cpufreq"),
    ]:
        page.page.fill("#filter", text)
        assert any(title.startswith(wanted) for title in page.titles()), (text, page.titles())
    assert "CPU 0 cpufreq300 MHz to 1.803 GHz" in page.titles()
    page.page.fill("#filter", "kcompactd|logd ")
    assert any(title.endswith("constant counters") for title in page.titles())
    assert not any(title.startswith("oom_score_adj") for title in page.titles())
    page.title("constant counters").click()
    assert any(title.startswith("mem.") and title.endswith("B") for title in page.titles()), page.titles()


def tables_bring_their_rows_into_view(page, trace):
    load_trace(page, trace)
    page.page.fill("#filter", "kworker")
    page.tab("Slices")
    page.page.fill("#search", "waitWhileAllocating")
    row = page.rows("slices")[0]
    page.page.locator("#slices tbody tr").first.click()
    assert page.facts()["Duration"] == row["Longest"] and page.facts()["Thread"] in page.titles()
    zoom = shown_time(page)
    assert zoom.endswith("ms shown") and page.rows("slices")[0]["classes"] == "chosen"
    page.tab("Threads")
    assert page.page.input_value("#search") == ""
    page.page.fill("#search", "qmon")
    page.page.locator("#threads tbody tr").first.click()
    assert "QMon 11312" in page.titles() and shown_time(page) == zoom
    page.tab("Slices")
    assert page.page.input_value("#search") == "waitWhileAllocating"

    page.page.fill("#search", MAIN_THREAD)
    page.page.locator("#narrowings button").click()
    [row] = [row for row in page.rows("slices") if row["Slice"] == "binder transaction"]
    assert [row["Total"], row["Count"], row["Thread"]] == ["30.14 ms", "18", MAIN_THREAD], row

    page.load("trace.html", "#view=slices&thread=system_server+1858")
    assert page.rows("slices") and not any("launching" in row["Slice"] for row in page.rows("slices"))

    page.load("trace.html", "#window=0.45..0.65")
    page.drag(0.25, 0.75, page.titles()[MAIN_THREAD] + 9)
    length, times = page.chips()[0].split(", ")
    start, end = (float(time.strip("@s")) for time in times.split(".."))
    assert 157479.81 < start < 157479.82 and abs(float(length.removesuffix(" ms")) - 1000 * (end - start)) < 0.06
    assert page.section("Critical path")[0][1] == f"{MAIN_THREAD}: sleeping"


def press(page, *keys):
    for key in keys:
        page.page.keyboard.press(key)
        assert page.focused() in ("timeline", "filter"), key


def press_until(page, key, is_done):
    for _ in range(40):
        press(page, key)
        if is_done():
            return
    raise AssertionError(page.text("#timeline-hover"))


def a_sleep_its_waker_and_a_counter_are_reached_by_keyboard(page, trace):
    load_trace(page, trace)
    page.page.focus("#timeline")
    press(page, "t")
    page.page.keyboard.type(MAIN_THREAD)
    press(page, "Enter", "Home")
    press_until(page, "ArrowDown", lambda: page.text("#timeline-hover").endswith(", states"))
    press_until(page, ".", lambda: re.match("Sleeping.*woken by binder:7663_3", page.text("#timeline-hover")))
    press(page, "p", "k")
    assert page.facts()["Thread"] == "binder:7663_3 7679" and "binder:7663_3 7679" in page.titles()
    assert page.text("#titles .current .text") == "binder:7663_3 7679"
    press(page, "t")
    page.page.keyboard.type("CPU 4 cpufreq")
    press(page, "Enter", "End", ".", ".")
    assert page.text("#item h2") == "CPU 4 cpufreq" and page.facts()["Value"].endswith(",000 kHz"), page.facts()


def write_trace_without_scheduling(path):
    """Forty processes, each with a thread, a slice and a log line. The later, the shorter."""
    trace = protos.Trace()
    clocks = trace.packet.add().clock_snapshot.clocks
    clocks.add(clock_id=6, timestamp=0)
    clocks.add(clock_id=1, timestamp=0)
    for number in range(1, 41):
        process = trace.packet.add().track_descriptor
        process.uuid = 1000 + number
        process.process.pid = number
        process.process.process_name = f"service{number}"
        thread = trace.packet.add().track_descriptor
        thread.uuid = number
        thread.thread.pid = number
        thread.thread.tid = 100 + number
        thread.thread.thread_name = f"worker{number}"
        for kind, time in [(1, number * 10**9), (2, number * 10**9 + (50 - number) * 10**7)]:
            event = trace.packet.add(timestamp=time, trusted_packet_sequence_id=1).track_event
            event.MergeFrom(protos.TrackEvent(type=kind, track_uuid=number, name=f"job{number}"))
            if kind == 1:
                event.debug_annotations.add(name="rows", int_value=number * 7)
        line = {"pid": number, "tid": 100 + number, "timestamp": number * 10**9 + 5000, "prio": 6, "tag": "jobs"}
        trace.packet.add().android_log.events.add(**line, message=f"job {number} failed")
    Path(path).write_bytes(trace.SerializeToString())


def a_log_line_is_found_in_a_trace_without_scheduling(page):
    write_trace_without_scheduling("jobs.pftrace")
    load_trace(page, "jobs.pftrace")
    assert list(page.titles())[:3] == ["service1 1", "worker1 101", "service2 2"]
    page.page.fill("#filter", "Worker37")
    assert list(page.titles()) == ["service37 37", "worker37 137"]
    page.page.keyboard.press("Enter")
    press(page, "End", ".")
    assert page.text("#item h2") == "job37" and page.facts()["rows"] == "259"
    press(page, "ArrowUp", ".")
    assert page.facts()["Message"] == "E jobs: job 37 failed"

    page.load("trace.html", "#view=log&window=0..2")
    page.page.fill("#search", "job 3\\d")
    rows = page.rows("log")
    assert len(rows) == 10 and [rows[8][key] for key in ("Time", "Thread", "Process")] == [
        "38.000005s",
        "worker38 138",
        "service38",
    ]
    page.page.locator("#log tbody tr").nth(8).press("Enter")
    assert "worker38 138" in page.titles() and "window=36.000005..38.000005" in page.link(), page.link()


def says_what_narrowed_it(page, trace):
    """The slice `work` is from 10 to 20 ms and from 60 to 70, and `depth` changes at 12 and at 15."""
    load_trace(page, trace, "--time", "5ms..40ms")
    assert "--time 5ms..40ms" in page.text("#filters") and shown_time(page) == "35.00 ms shown"
    page.tab("Events")
    assert "whole" not in page.text("#traced") and "--time 5ms..40ms" in page.text("#traced")

    load_trace(page, trace, "--slice", "work")
    assert "--slice work" in page.text("#filters") and shown_time(page) == "60.00 ms shown"

    def colours(share, y):
        x, _ = page.point(share)
        return {tuple(page.pixel("timeline", x + step, y)) for step in range(8)}

    titles = page.titles()
    counter = next(y for title, y in titles.items() if title.startswith("depth")) + 30
    assert len(colours(0.12, counter)) == 1 and colours(0.12, counter) != colours(0.9, counter)
    # What is hatched has several colours.
    assert len(colours(0.5, counter)) > 1 and len(colours(0.5, titles["CPU 0"] + 9)) > 1
    assert not colours(0.12, counter) & colours(0.5, counter)
