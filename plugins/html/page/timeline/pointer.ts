// What the mouse and fingers do on the timeline.

import { describeRange, toMicrosecond } from "../clock";
import type { Span } from "../data/types";
import { rangeOfSamples } from "../stacks/select";
import { describeChoice, noLink, toLink } from "../trace/choice";
import { byId, showTip } from "../ui/dom";
import type { Band } from "./layout";
import { choiceAt } from "./picking";
import type { Timeline } from "./timeline";

/** A press that moves fewer pixels than this is a click. */
const LEAST_DRAG = 4;
/** How many pixels of the wheel zoom by a factor of e. */
const WHEEL_SCALE = 300;

interface Drag {
  x: number;
  band: Band | undefined;
  window: Span;
  pans: boolean;
}

const threadOf = (band: Band | undefined) => (band && "lane" in band ? band.lane.thread : undefined);

/** Opens or closes what can be, and otherwise narrows the other views to a thread, or widens them again. */
export function activate(timeline: Timeline, band: Band | undefined): void {
  const { app } = timeline;
  const thread = threadOf(band);
  if (band?.kind === "group" || band?.kind === "more") return timeline.toggle(band);
  if (thread === undefined) return;
  const id = app.recording.threadIds[thread];
  app.change(
    id === app.state.thread
      ? { thread: "", item: noLink(app.recording) }
      : { thread: id, item: toLink(app.recording, { thread }) },
  );
}

/** Selects a range. One along a thread that has states also shows that thread's critical path. */
export function selectRange(timeline: Timeline, range: Span, band: Band | undefined): void {
  const { app } = timeline;
  const thread = threadOf(band);
  const hasPath = thread !== undefined && app.recording.hasScheduling(thread);
  app.change(hasPath ? { range, item: toLink(app.recording, { thread }) } : { range });
}

/** Its ends are round numbers where the pixels cannot tell those from others. */
function draggedRange(timeline: Timeline, ...xs: [number, number]): Span | undefined {
  const { recording } = timeline.app;
  const viewport = timeline.viewport();
  const [from, to] = xs
    .map((x) => Math.round(Math.min(Math.max(viewport.time(x), viewport.from), viewport.to + viewport.perPixel)))
    .map((time) => (viewport.perPixel > 1000 ? toMicrosecond(recording.data.inputs, time) : time))
    .sort((a, b) => a - b);
  const fitsTicks = recording.data.tick <= 2 * viewport.perPixel;
  return from < to ? ((fitsTicks ? rangeOfSamples(recording, [from, to]) : null) ?? [from, to]) : undefined;
}

function hover(timeline: Timeline, event: PointerEvent): void {
  const { recording } = timeline.app;
  const viewport = timeline.viewport();
  const band = viewport.bandAt(event.offsetY);
  const choice = choiceAt(recording, viewport, band, event.offsetX);
  const text = choice && describeChoice(recording, choice);
  if (text) byId("timeline-hover").textContent = text;
  showTip(text, event);
  timeline.canvas.style.cursor = choice || band?.kind === "group" ? "pointer" : "";
  if (timeline.hovered !== threadOf(band)) timeline.paint();
  timeline.hovered = threadOf(band);
}

function click(timeline: Timeline, band: Band | undefined, x: number): void {
  const { app } = timeline;
  const choice = choiceAt(app.recording, timeline.viewport(), band, x);
  if (choice) app.change({ item: toLink(app.recording, choice) });
  else if (band?.kind === "group" || band?.kind === "more") timeline.toggle(band);
  else app.change({ range: null });
}

function listenToCanvas(timeline: Timeline): void {
  const { canvas, app } = timeline;
  let drag: Drag | undefined;
  const endDrag = () => {
    drag = undefined;
    timeline.dragged = undefined;
    app.endGesture();
    timeline.paint();
  };
  canvas.onpointerdown = (event) => {
    if (event.button > 1) return;
    canvas.setPointerCapture(event.pointerId);
    const band = timeline.viewport().bandAt(event.offsetY);
    // A finger pans, except on the axis.
    const pans = event.shiftKey || event.button === 1 || (event.pointerType === "touch" && band !== undefined);
    drag = { x: event.offsetX, band, window: timeline.window, pans };
    timeline.cursor = band;
  };
  canvas.onpointermove = (event) => {
    if (!drag) return hover(timeline, event);
    const [from, to] = drag.window;
    if (!timeline.dragged && Math.abs(event.offsetX - drag.x) < LEAST_DRAG) return;
    if (drag.pans)
      return timeline.move(from + (drag.x - event.offsetX) * timeline.viewport().perPixel, to - from, "drag");
    timeline.dragged = draggedRange(timeline, drag.x, event.offsetX);
    showTip(timeline.dragged && describeRange(app.recording.data.inputs, timeline.dragged), event);
    timeline.paint();
  };
  canvas.onpointerup = ({ offsetX }) => {
    if (timeline.dragged) selectRange(timeline, timeline.dragged, drag?.band);
    else if (drag && Math.abs(offsetX - drag.x) < LEAST_DRAG) click(timeline, drag.band, offsetX);
    endDrag();
  };
  canvas.onpointercancel = endDrag;
  canvas.onpointerleave = () => {
    timeline.hovered = undefined;
    showTip();
    timeline.paint();
  };
}

function listenToWheel(timeline: Timeline): void {
  const turn = (event: WheelEvent) => {
    const viewport = timeline.viewport();
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      timeline.zoom(Math.exp(event.deltaY / WHEEL_SCALE), "wheel", viewport.time(event.offsetX));
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      timeline.move(viewport.time(viewport.left + sideways), viewport.to - viewport.from, "wheel");
    } else {
      return;
    }
    event.preventDefault();
  };
  timeline.canvas.addEventListener("wheel", turn, { passive: false });
}

export function listenToPointer(timeline: Timeline): void {
  listenToCanvas(timeline);
  listenToWheel(timeline);
  // The canvas has the focus for all of the timeline, since titles come and go.
  timeline.titles.onmousedown = (event) => event.preventDefault();
  timeline.titles.onclick = (event) => {
    const target = event.target as HTMLElement;
    const key = target.closest<HTMLElement>("[data-band]")?.dataset.band;
    const band = timeline.layout.bands.find((one) => one.key === key);
    timeline.cursor = band;
    if (target.closest(".pin")) timeline.togglePin(band);
    else activate(timeline, band);
    timeline.canvas.focus({ preventScroll: true });
  };
}
