// The timeline: which time and which bands it shows, and bringing things into view.

import type { App } from "../app";
import type { Span } from "../data/types";
import { isSame } from "../memo";
import { ALL_INPUTS, type Scope, scopeOf } from "../scope";
import type { State } from "../state";
import { type Choice, spanOfChoice, toLink } from "../trace/choice";
import { Surface } from "../ui/canvas";
import { connectTextField, setText } from "../ui/controls";
import { byId } from "../ui/dom";
import { listenToKeys } from "./keys";
import { type Band, Layout } from "./layout";
import { Picture } from "./picture";
import { listenToPointer } from "./pointer";
import { showTitles } from "./titles";
import { Viewport } from "./viewport";

const SHORTEST_WINDOW = 100;
/** Something that is narrower than this part of the window is zoomed to when it is brought into view. */
const LEAST_VISIBLE_SHARE = 0.01;
/** How much of its length shows on each side of what is zoomed to. */
const MARGIN = 0.15;
/** In percent of the window's height, for a trace, for a profile, and to make room for what is pinned. */
const MAX_HEIGHT = { trace: 48, profile: 24, withPins: 75 };
const ROOM_UNDER_PINS = 130;

export class Timeline {
  readonly canvas = byId<HTMLCanvasElement>("timeline");
  readonly titles = byId("titles");
  readonly layout: Layout;
  /** A range that is being dragged. */
  dragged: Span | undefined;
  /** The thread under the pointer. */
  hovered: number | undefined;
  private cursorKey = "";
  private readonly frame = byId("timeline-box");
  private readonly whole: Span;
  private arranged: unknown[] = [];
  private revealed: string[] = [];
  private shownTitles: unknown[] = [];
  private isPaintDue = false;
  private ownHeight = "";

  constructor(
    readonly app: App,
    private readonly isTrace: boolean,
  ) {
    const [from, to] = app.recording.whole;
    this.whole = [from, Math.max(to, from + SHORTEST_WINDOW)];
    this.layout = new Layout(app.recording);
    byId("activity").hidden = this.layout.groups.length === 0;
    this.frame.onscroll = () => this.paint();
    new ResizeObserver(() => this.paint()).observe(this.frame);
    connectTextField(app, byId("filter"), () => "filter");
    listenToPointer(this);
    listenToKeys(this);
  }

  /** The stretch that is shown. That of a link may be of another recording. */
  get window(): Span {
    const { window } = this.app.state;
    return window ? this.clamped(window[0], window[1] - window[0]) : this.whole;
  }

  get cursor(): Band | undefined {
    return this.layout.bands.find((band) => band.key === this.cursorKey);
  }

  set cursor(band: Band | undefined) {
    this.cursorKey = band?.key ?? "";
  }

  viewport(): Viewport {
    return new Viewport(
      this.layout,
      this.window,
      this.frame.clientWidth,
      this.frame.clientHeight,
      this.frame.scrollTop,
    );
  }

  show(): void {
    const { state, recording, choice } = this.app;
    setText(byId("filter"), state.filter);
    const wanted = [state.filter, state.pin, this.scope()];
    if (!isSame(wanted, this.arranged)) this.arrange();
    if (state.filter !== (this.arranged[0] ?? ""))
      this.frame.scrollTop = this.layout.pinnedEnd - this.viewport().fixedEnd;
    this.arranged = wanted;
    const link = choice ? toLink(recording, choice) : [];
    if (choice && !isSame(link, this.revealed)) this.reveal(choice);
    this.revealed = link;
    this.paint();
  }

  /** A comparison is of both sides, and so is a range that is selected for it. */
  private scope(): Scope {
    const { state, recording } = this.app;
    return scopeOf(recording, { input: state.view === "compare" ? ALL_INPUTS : state.input, thread: "" });
  }

  private arrange(): void {
    const { state } = this.app;
    const BORDERS = 2;
    this.layout.arrange(state.filter, state.pin, this.scope());
    byId("timeline-extent").style.height = `${this.layout.height}px`;
    // The user may have dragged it to another height.
    if (this.frame.style.height !== this.ownHeight) return;
    const usual = `${this.isTrace ? MAX_HEIGHT.trace : MAX_HEIGHT.profile}vh`;
    const most = `clamp(${usual}, ${this.layout.pinnedEnd + ROOM_UNDER_PINS}px, ${MAX_HEIGHT.withPins}vh)`;
    // Typing a filter must not move what lies under the timeline.
    const keepsHeight = state.filter !== "" && this.ownHeight !== "" && isSame(state.pin, this.arranged[1]);
    if (!keepsHeight) this.frame.style.height = `min(${this.layout.height + BORDERS}px, ${most})`;
    this.ownHeight = this.frame.style.height;
  }

  /** Opens or closes a group, or the deeper levels of a lane. */
  toggle(band: Band): void {
    this.layout.toggle(band);
    this.arrange();
    this.paint();
  }

  togglePin(band: Band | undefined): void {
    if (!band || !("lane" in band)) return;
    const others = this.app.state.pin.filter((id) => id !== band.lane.id);
    this.app.change({ pin: band.isPinned ? others : [...others, band.lane.id] });
  }

  /** Scrolls a band into view. `context` is one above it that should show too. */
  scrollTo(band: Band, context = band): void {
    const viewport = this.viewport();
    const y = viewport.y(band);
    if (viewport.isFixed(band) || (y >= viewport.fixedEnd && y + band.height <= viewport.height)) return;
    const isJustBelow = context === band && y >= viewport.fixedEnd && y < viewport.height + band.height;
    const lowest = band.top + band.height - viewport.height;
    this.frame.scrollTop = isJustBelow ? lowest : Math.max(context.top - viewport.fixedEnd, lowest);
  }

  private reveal(choice: Choice): void {
    const { layout } = this;
    if (!layout.bandOf(choice)) {
      layout.unfold(choice);
      this.arrange();
    }
    const band = layout.bandOf(choice);
    if (!band) return;
    const own = layout.bands.filter((other) => "lane" in other && other.lane === layout.laneOf(choice));
    const above = layout.bands[layout.bands.indexOf(own[0]) - 1];
    const context = above?.kind === "group" ? above : own[0];
    // A thread shows with its slices, as far as they fit.
    if (!("item" in choice)) this.scrollTo(own[own.length - 1], context);
    this.scrollTo(band, context);
    if ("item" in choice || ("thread" in choice && !own.some((other) => other === this.cursor))) this.cursor = band;
  }

  private clamped(from: number, length: number): Span {
    const [first, last] = this.whole;
    const size = Math.round(Math.min(Math.max(length, SHORTEST_WINDOW), last - first));
    const start = Math.round(Math.max(first, Math.min(from, last - size)));
    return [start, start + size];
  }

  private showing(from: number, length: number): Pick<State, "window"> {
    const window = this.clamped(from, length);
    return { window: isSame(window, this.whole) ? null : window };
  }

  /** Shows `length` from `from` on, kept within the recording. */
  move(from: number, length: number, gesture?: string): void {
    this.app.change(this.showing(from, length), gesture);
  }

  zoom(factor: number, gesture?: string, around = this.middle()): void {
    const [from, to] = this.window;
    this.move(around - (around - from) * factor, (to - from) * factor, gesture);
  }

  /** What a zoom keeps in its place: that of the choice if it is in view, or else the middle. */
  private middle(): number {
    const [from, to] = this.window;
    const span = (this.app.choice && spanOfChoice(this.app.choice)) ?? this.window;
    const middle = (span[0] + span[1]) / 2;
    return middle > from && middle < to ? middle : (from + to) / 2;
  }

  private around([from, to]: Span, margin: number): Pick<State, "window"> {
    const length = Math.max((to - from) * (1 + 2 * margin), SHORTEST_WINDOW);
    return this.showing((from + to - length) / 2, length);
  }

  zoomTo(span: Span): void {
    this.app.change(this.around(span, MARGIN));
  }

  /** The zoom stays as it is, unless that would leave the choice too small to see. A mark fills the window. */
  private windowFor(choice: Choice, mayZoom: boolean): Partial<State> {
    const span = spanOfChoice(choice);
    const [from, to] = this.window;
    if (!span) return {};
    const length = span[1] - span[0];
    if (mayZoom && "mark" in choice) return this.around(span, MARGIN);
    if (mayZoom && length > 0 && length < (to - from) * LEAST_VISIBLE_SHARE) return this.around(span, 4);
    const isInView = length < to - from ? span[0] >= from && span[1] <= to : span[0] < to && span[1] > from;
    if (isInView) return {};
    const start = length < to - from ? (span[0] + span[1] - (to - from)) / 2 : span[0] - (to - from) * MARGIN;
    return this.showing(start, to - from);
  }

  goTo(choice: Choice, changes: Partial<State> = {}, mayZoom = true): void {
    const lane = this.layout.laneOf(choice);
    const isPinned = lane !== undefined && this.app.state.pin.includes(lane.id);
    const filter = lane && !isPinned && this.layout.isFilteredOut(lane) ? { filter: "" } : {};
    this.app.change({
      ...changes,
      ...this.windowFor(choice, mayZoom),
      ...filter,
      item: toLink(this.app.recording, choice),
    });
    this.reveal(choice);
    this.paint();
    byId("activity").scrollIntoView({ block: "nearest" });
  }

  /** Several calls from one event paint once. */
  paint(): void {
    if (this.isPaintDue) return;
    this.isPaintDue = true;
    queueMicrotask(() => {
      this.isPaintDue = false;
      this.paintNow();
    });
  }

  private paintNow(): void {
    const { app, layout, hovered } = this;
    const { choice } = app;
    const viewport = this.viewport();
    if (viewport.width === 0 || viewport.height === 0) return;
    const surface = new Surface(this.canvas, viewport.height);
    const cursor = this.canvas.matches(":focus-visible") ? this.cursor : undefined;
    new Picture(app.recording, layout, viewport, surface).paint({
      choice,
      range: this.dragged ?? app.state.range,
      cursor,
      hovered,
    });
    if (layout.bands.every((band) => band.kind === "marks")) {
      const text = app.state.filter ? "No process, thread or counter has that name." : "No tracks.";
      surface.write(text, viewport.left + 8, layout.height + 14, viewport.width, surface.colours.soft);
    }
    // A title that is replaced under the pointer would lose its click.
    const version = [
      layout.bands,
      this.frame.scrollTop,
      viewport.left,
      viewport.height,
      viewport.to - viewport.from,
      cursor,
      app.state.thread,
    ];
    if (!isSame(version, this.shownTitles)) showTitles(app, this.titles, viewport, cursor);
    this.shownTitles = version;
  }
}
