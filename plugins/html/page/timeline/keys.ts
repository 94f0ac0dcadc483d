// What the keyboard and the buttons do on the timeline.

import { describeChoice, spanOfChoice, wakerChoice } from "../trace/choice";
import { byId, enterField, keyHandler } from "../ui/dom";

import { neighbour } from "./picking";
import { activate, selectRange } from "./pointer";
import type { Timeline } from "./timeline";
import { describeBand } from "./titles";

const ZOOM_STEP = 1.5;
/** Of the window's length. */
const PAN_STEP = 0.2;
const BANDS_IN_A_PAGE = 10;

const tell = (text: string) => (byId("timeline-hover").textContent = text);

function moveCursor(timeline: Timeline, by: number): void {
  const { bands } = timeline.layout;
  const { cursor } = timeline;
  const viewport = timeline.viewport();
  const first = viewport.visibleBands().reduce((a, b) => (viewport.y(b) < viewport.y(a) ? b : a), bands[0]);
  // The first arrow only shows the cursor.
  const wanted = cursor || Math.abs(by) > 1 ? bands.indexOf(cursor ?? first) + by : bands.indexOf(first);
  const band = bands[Math.max(0, Math.min(wanted, bands.length - 1))];
  if (!band) return;
  timeline.cursor = band;
  tell(describeBand(timeline.app, band));
  timeline.scrollTo(band);
  timeline.paint();
}

/** On a new line, it starts from what is chosen if that is in view. */
function stepAlong(timeline: Timeline, step: 1 | -1): void {
  const { app, window } = timeline;
  const { choice } = app;
  if (!timeline.cursor) moveCursor(timeline, 0);
  const start = choice && spanOfChoice(choice)?.[0];
  const edge = step > 0 ? window[0] : window[1] + 1;
  const time = start !== undefined && start >= window[0] && start <= window[1] ? start : edge;
  const next = neighbour(timeline.cursor, choice, time, step);
  if (next) timeline.goTo(next, {}, false);
  tell(next ? describeChoice(app.recording, next) : "There is nothing further on this line.");
}

function goToWaker(timeline: Timeline): void {
  const { app } = timeline;
  const { choice } = app;
  const waker = choice && "item" in choice ? wakerChoice(app.recording, choice.item) : undefined;
  if (waker) timeline.goTo(waker, {}, false);
  tell(waker ? describeChoice(app.recording, waker) : "Choose a sleep that another thread woke.");
}

/** To what is chosen, or else to the selection. */
function fit(timeline: Timeline): void {
  const { app } = timeline;
  const { choice } = app;
  const chosen = choice && (app.state.item.length > 0 || !app.state.range) ? spanOfChoice(choice) : undefined;
  const span = chosen && chosen[0] < chosen[1] ? chosen : app.state.range;
  if (span) timeline.zoomTo(span);
}

export function listenToKeys(timeline: Timeline): void {
  // A key that is held down is one step of the history.
  const gestureOf = (event: KeyboardEvent) => {
    if (!event.repeat) timeline.app.endGesture();
    return "key";
  };
  const zoom = (factor: number) => (event: KeyboardEvent) => timeline.zoom(factor, gestureOf(event));
  const pan = (by: number) => (event: KeyboardEvent) => {
    const [from, to] = timeline.window;
    timeline.move(from + by * (to - from), to - from, gestureOf(event));
  };
  const move = (by: number) => () => moveCursor(timeline, by);
  timeline.canvas.onkeydown = keyHandler({
    w: zoom(1 / ZOOM_STEP),
    "+": zoom(1 / ZOOM_STEP),
    "=": zoom(1 / ZOOM_STEP),
    s: zoom(ZOOM_STEP),
    "-": zoom(ZOOM_STEP),
    a: pan(-PAN_STEP),
    ArrowLeft: pan(-PAN_STEP),
    d: pan(PAN_STEP),
    ArrowRight: pan(PAN_STEP),
    ArrowUp: move(-1),
    ArrowDown: move(1),
    PageUp: move(-BANDS_IN_A_PAGE),
    PageDown: move(BANDS_IN_A_PAGE),
    Home: move(-Infinity),
    End: move(Infinity),
    ",": () => stepAlong(timeline, -1),
    ".": () => stepAlong(timeline, 1),
    k: () => goToWaker(timeline),
    Enter: () => activate(timeline, timeline.cursor),
    p: () => timeline.togglePin(timeline.cursor),
    f: () => fit(timeline),
    r: () => selectRange(timeline, timeline.window, timeline.cursor),
    t: () => enterField(byId("filter")),
  });
  timeline.canvas.onfocus = () => timeline.paint();
  timeline.canvas.onblur = () => timeline.paint();
  byId("filter").onkeydown = keyHandler({
    ArrowDown: () => timeline.canvas.focus(),
    Enter: () => timeline.canvas.focus(),
  });
  byId("zoom-in").onclick = () => timeline.zoom(1 / ZOOM_STEP);
  byId("zoom-out").onclick = () => timeline.zoom(ZOOM_STEP);
  byId("zoom-fit").onclick = () => fit(timeline);
  byId("zoom-all").onclick = () => timeline.app.change({ window: null });
}
