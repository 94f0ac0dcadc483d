// The timeline: its axis, zoom and pan, and selecting on it.

/** @import {Surface} from "./dom.js" */
/** @import {Lane} from "./lanes.js" */
/** @import {Scale} from "./painter.js" */
/** @import {Profile, Row} from "./profile.js" */
/** @import {Change, State} from "./state.js" */
import { byId, keyHandler, prepareCanvas } from "./dom.js";
import { duration, moment, roundStep } from "./format.js";
import { lanesOf, lowerBound } from "./lanes.js";
import { describeItem, paintRow } from "./painter.js";
import { defaultState } from "./state.js";

const AXIS_HEIGHT = 20;
const TITLE_WIDTH = 190;
const SHORTEST_WINDOW = 100;
/** With more wake-ups than this in view of one thread, the lines would hide all else. */
const MAX_WAKEUPS = 40;

/** @typedef {{row: Row, at: number}} Item */

export class Timeline {
  state = defaultState();
  /** @type {Lane | undefined} The lane under the pointer or the keyboard. */
  current;
  /** @type {{x: number, from: number, pans: boolean, range: number[]} | undefined} */
  drag;
  canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("timeline"));
  frame = byId("timeline-box");
  saving = 0;

  constructor(/** @type {Profile} */ profile, /** @type {Change} */ change) {
    this.profile = profile;
    this.change = change;
    this.lanes = lanesOf(profile);
    this.stateLanes = new Map(this.lanes.filter((lane) => lane.title && !lane.rows[0].name).map((lane) => [lane.thread, lane]));
    this.whole = [0, Math.max(profile.length, SHORTEST_WINDOW)];
    this.window = this.whole;
    const height = AXIS_HEIGHT + this.lanes.reduce((sum, lane) => sum + lane.height, 0);
    byId("activity").hidden = this.lanes.length === 0;
    byId("timeline-extent").style.height = `${height}px`;
    this.frame.style.height = `min(${height + 2}px, ${profile.events.length ? 30 : 58}vh)`;
    this.frame.onscroll = () => this.paint();
    new ResizeObserver(() => this.paint()).observe(this.frame);
    this.listenToPointer();
    this.listenToKeys();
  }

  show(/** @type {State} */ state) {
    const lane = state.thread === this.state.thread ? undefined : this.stateLanes.get(state.thread);
    this.state = state;
    this.window = state.window.length ? state.window : this.whole;
    if (lane && lane.thread !== this.current?.thread) this.reveal(lane);
    this.paint();
  }

  reveal(/** @type {Lane} */ lane) {
    const offset = lane.top - this.frame.scrollTop;
    if (offset < 0 || offset > this.frame.clientHeight - AXIS_HEIGHT - 2 * lane.height) this.frame.scrollTop = lane.top - lane.height;
  }

  /** @returns {Scale} */
  scale() {
    const [from, to] = this.window;
    // A narrow or hidden frame has no room beside the titles, and time must still run forwards.
    const perPixel = (to - from) / Math.max(this.canvas.clientWidth - TITLE_WIDTH, 1);
    return { from, to, x: (time) => TITLE_WIDTH + (time - from) / perPixel, time: (x) => from + (x - TITLE_WIDTH) * perPixel };
  }

  /** Shows `length` from `from` on, kept within the recording. The URL follows once the movement has paused. */
  move(/** @type {number} */ from, length = this.window[1] - this.window[0]) {
    const size = Math.round(Math.min(Math.max(length, SHORTEST_WINDOW), this.whole[1]));
    const start = Math.round(Math.max(0, Math.min(from, this.whole[1] - size)));
    this.window = [start, start + size];
    this.paint();
    clearTimeout(this.saving);
    this.saving = setTimeout(() => this.change({ window: size === this.whole[1] ? [] : this.window }, true), 200);
  }

  zoom(/** @type {number} */ factor, around = (this.window[0] + this.window[1]) / 2) {
    this.move(around - (around - this.window[0]) * factor, (this.window[1] - this.window[0]) * factor);
  }

  laneAt(/** @type {number} */ y) {
    const top = y - AXIS_HEIGHT + this.frame.scrollTop;
    return y < AXIS_HEIGHT ? undefined : this.lanes.find((lane) => top < lane.top + lane.height);
  }

  /** @returns {Item | undefined} */
  itemAt(/** @type {number} */ x) {
    const scale = this.scale();
    for (const slack of [0, 3]) {
      for (const row of this.current?.rows ?? []) {
        const at = row.kind === "counter" ? lowerBound(row.start, scale.time(x)) - 1 : lowerBound(row.end, scale.time(x - slack));
        if (row.start[at] <= scale.time(x + slack)) return { row, at };
      }
    }
    return undefined;
  }

  select(/** @type {Item} */ { row, at }) {
    byId("timeline-hover").textContent = describeItem(this.profile, row, at);
    const thread = row.kind === "cpu" ? row.label[at] : row.name ? -1 : row.thread;
    if (row.end[at] > row.start[at]) this.change({ range: [row.start[at], row.end[at]], window: this.window, thread });
  }

  toggleThread() {
    const thread = this.current?.thread ?? -1;
    this.change({ thread: thread === this.state.thread ? -1 : thread });
  }

  listenToPointer() {
    const { canvas } = this;
    const timeAt = (/** @type {number} */ x) => Math.round(Math.min(Math.max(this.scale().time(x), this.window[0]), this.window[1] + 1));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.current = this.laneAt(event.offsetY);
      this.drag = { x: event.offsetX, from: this.window[0], pans: event.shiftKey || event.button === 1, range: [] };
    };
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const { drag } = this;
      if (drag?.pans) return this.move(drag.from + this.scale().time(drag.x) - this.scale().time(offsetX));
      if (drag && Math.abs(offsetX - drag.x) > 3) drag.range = [timeAt(drag.x), timeAt(offsetX)].sort((a, b) => a - b);
      if (!drag) this.current = this.laneAt(offsetY);
      const item = offsetX < TITLE_WIDTH ? undefined : this.itemAt(offsetX);
      byId("timeline-hover").textContent = item ? describeItem(this.profile, item.row, item.at) : (this.current?.title ?? "");
      this.paint();
    };
    canvas.onpointerup = ({ offsetX }) => {
      const [drag, item] = [this.drag, this.itemAt(offsetX)];
      this.drag = undefined;
      if (!drag || drag.pans) return;
      if (drag.range[0] < drag.range[1]) this.change({ range: drag.range, window: this.window });
      else if (offsetX < TITLE_WIDTH) this.toggleThread();
      else if (item) this.select(item);
      else this.change({ range: [] });
    };
    const wheel = (/** @type {WheelEvent} */ event) => {
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 300), timeAt(event.offsetX));
      else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.move(this.scale().time(TITLE_WIDTH + sideways));
      else return;
      event.preventDefault();
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
  }

  listenToKeys() {
    const pan = (/** @type {number} */ by) => () => this.move(this.window[0] + by * (this.window[1] - this.window[0]));
    const [zoomIn, zoomOut] = [() => this.zoom(1 / 1.5), () => this.zoom(1.5)];
    const step = (/** @type {number} */ by) => () => {
      this.current = this.lanes[(this.current ? this.lanes.indexOf(this.current) : -1) + by] ?? this.current;
      if (this.current) this.reveal(this.current);
      this.paint();
    };
    const next = (/** @type {number} */ by) => () => {
      const row = (this.current ?? this.lanes[0]).rows[0];
      const at = lowerBound(row.start, (this.state.range[0] ?? this.window[0] - 1) + Number(by > 0)) - Number(by < 0);
      if (at < 0 || at >= row.length) return;
      if (row.end[at] < this.window[0] || row.start[at] > this.window[1]) this.move(row.start[at] - (this.window[1] - this.window[0]) / 2);
      this.select({ row, at });
    };
    const fit = () => this.state.range.length && this.move(this.state.range[0], this.state.range[1] - this.state.range[0]);
    this.canvas.onkeydown = keyHandler({
      ...{ w: zoomIn, "+": zoomIn, "=": zoomIn, s: zoomOut, "-": zoomOut, f: fit },
      ...{ a: pan(-0.2), ArrowLeft: pan(-0.2), d: pan(0.2), ArrowRight: pan(0.2) },
      ...{ ArrowUp: step(-1), ArrowDown: step(1), ",": next(-1), ".": next(1) },
      Enter: () => this.toggleThread(),
      r: () => this.change({ range: this.window, window: this.window }),
    });
    byId("zoom-in").onclick = zoomIn;
    byId("zoom-out").onclick = zoomOut;
    byId("zoom-fit").onclick = fit;
  }

  paint() {
    const height = this.frame.clientHeight;
    const [surface, scale, shift] = [prepareCanvas(this.canvas, height), this.scale(), AXIS_HEIGHT - this.frame.scrollTop];
    const { pen, colours } = surface;
    for (const lane of this.lanes) {
      const top = lane.top + shift;
      if (top + lane.height < AXIS_HEIGHT || top > height) continue;
      for (const row of lane.rows) paintRow(this.profile, row, { surface, scale, left: TITLE_WIDTH, top, height: lane.height });
      pen.fillStyle = colours.line;
      if (lane.title) pen.fillRect(0, top, surface.width, 1);
      if (lane === this.current) pen.fillRect(0, top, TITLE_WIDTH - 2, lane.height);
      const isChosen = lane.thread >= 0 && lane.thread === this.state.thread;
      surface.write(lane.title, 4, top + 9, TITLE_WIDTH - 8, isChosen ? colours.accent : colours.text);
    }
    for (const thread of new Set([this.state.thread, this.current?.thread ?? -1])) this.paintWakeups(surface, thread, shift);
    this.paintAxis(surface, height);
  }

  /** A line from each waker to the thread, at the moment that it was woken. */
  paintWakeups(/** @type {Surface} */ { pen, colours }, /** @type {number} */ thread, /** @type {number} */ shift) {
    const [lane, scale] = [this.stateLanes.get(thread), this.scale()];
    const row = lane?.rows.find(({ kind }) => kind === "waits");
    if (!lane || !row) return;
    const [first, end] = [lowerBound(row.end, scale.from), lowerBound(row.start, scale.to)];
    if (end - first > 2 * MAX_WAKEUPS) return;
    pen.fillStyle = colours.text;
    for (let at = first; at < end; at++) {
      const waker = this.stateLanes.get(row.waker[at]);
      const x = scale.x(String.fromCharCode(row.label[at]) === "R" ? row.start[at] : row.end[at]);
      if (!waker || x < TITLE_WIDTH) continue;
      const [from, to] = [waker, lane].map(({ top, height }) => top + shift + height / 2);
      pen.fillRect(x - 0.5, from, 1, to - from);
      pen.fillRect(x - 2.5, from - 2.5, 5, 5);
      pen.fill(new Path2D(`M${x} ${to}l-4 ${to > from ? -7 : 7}h8z`));
    }
  }

  paintAxis(/** @type {Surface} */ { pen, width, write, colours }, /** @type {number} */ height) {
    const scale = this.scale();
    pen.fillStyle = colours.back;
    pen.fillRect(0, 0, width, AXIS_HEIGHT);
    const step = roundStep(scale.time(120) - scale.time(0));
    for (let time = Math.ceil(scale.from / step) * step; time <= scale.to; time += step) {
      write(moment(time, step), scale.x(time) + 4, AXIS_HEIGHT / 2, 116, colours.soft);
      pen.fillRect(scale.x(time), 4, 1, AXIS_HEIGHT - 4);
    }
    write(`${duration(scale.to - scale.from)} shown`, 4, AXIS_HEIGHT / 2, TITLE_WIDTH - 8, colours.soft);
    const range = this.drag?.range.length ? this.drag.range : this.state.range;
    if (range.length === 0) return;
    const [left, right] = range.map((time) => Math.min(width, Math.max(TITLE_WIDTH, scale.x(time))));
    Object.assign(pen, { fillStyle: colours.back, globalAlpha: 0.6 });
    pen.fillRect(TITLE_WIDTH, AXIS_HEIGHT, left - TITLE_WIDTH, height);
    pen.fillRect(right, AXIS_HEIGHT, width - right, height);
    Object.assign(pen, { fillStyle: colours.accent, globalAlpha: 1 });
    for (const x of [left, right]) pen.fillRect(x - 0.5, 0, 1, height);
    pen.fillRect(left, AXIS_HEIGHT - 3, right - left, 3);
  }
}
