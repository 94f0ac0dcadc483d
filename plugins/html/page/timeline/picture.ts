// Painting the whole timeline: its bands, what was left out, what is chosen, the selection and the axis.

import { sinceStart } from "../clock";
import type { Recording } from "../data/recording";
import { type Item, spanOf } from "../data/track";
import type { Mark, Span } from "../data/types";
import { duration, roundStep } from "../format";
import { lowerBound } from "../sorted";
import { type Choice, spanOfChoice } from "../trace/choice";
import { wakerOf, wakeTime } from "../trace/states";
import type { Surface } from "../ui/canvas";
import { allLanes, AXIS_HEIGHT, type Band, type Layout } from "./layout";
import { paintLoad } from "./load";
import { type Brush, paintLine, valueEnd } from "./rows";
import type { Viewport } from "./viewport";

/** With more wake-ups than this in view of one thread, the arrows would hide all else. */
const MAX_WAKEUPS = 40;
const MAX_FLOWS = 200;
const MARK_COLOURS = { "Start-up": "hsl(262 75% 80%)", "Missed frame": "hsl(4 85% 70%)" };
export const MIN_MARK_WIDTH = 5;
const TICK_DISTANCE = 110;

export interface Scene {
  choice: Choice | undefined;
  range: Span | null;
  /** The band that the keyboard is on. */
  cursor: Band | undefined;
  /** The thread under the pointer. */
  hovered: number | undefined;
}

export class Picture {
  private hatching?: CanvasPattern;

  constructor(
    private readonly recording: Recording,
    private readonly layout: Layout,
    private readonly viewport: Viewport,
    private readonly surface: Surface,
  ) {}

  private hatch(left: number, right: number, top: number, height: number): void {
    const SIZE = 8;
    if (right <= left) return;
    if (!this.hatching) {
      const tile = new OffscreenCanvas(SIZE, SIZE).getContext("2d") as OffscreenCanvasRenderingContext2D;
      tile.strokeStyle = this.surface.colours.line;
      tile.stroke(new Path2D(`M0 ${SIZE}L${SIZE} 0`));
      this.hatching = this.surface.pen.createPattern(tile.canvas, "repeat") as CanvasPattern;
    }
    this.surface.pen.fillStyle = this.hatching;
    this.surface.pen.fillRect(left, top, right - left, height);
  }

  /** Nothing is known of a time that the filters dropped, or of a CPU while a thread that they dropped may have run. */
  private hatchUnknown(band: Band, top: number): void {
    const { recording, viewport } = this;
    if (band.kind === "marks") return;
    const lane = band.kind === "group" ? allLanes(band.group)[0] : band.lane;
    if (lane.tracks[0]?.kind === "cpu" && recording.data.inputs[lane.input].hidesThreads) {
      return this.hatch(viewport.left, viewport.width, top, band.height);
    }
    const owner = band.kind === "group" ? undefined : lane.owner;
    const { starts, ends } = recording.windowsOf(lane.input, owner) ?? recording.inputWindows[lane.input];
    let x = viewport.left;
    for (
      let at = lowerBound(ends, viewport.from);
      starts[at] < viewport.to;
      at = lowerBound(ends, viewport.time(x + 1), at + 1)
    ) {
      this.hatch(x, viewport.clampedX(starts[at]), top, band.height);
      x = viewport.clampedX(ends[at]);
    }
    this.hatch(x, viewport.width, top, band.height);
  }

  private paintMarks({ top, height }: Brush, marks: Mark[]): void {
    const { viewport, surface } = this;
    for (const mark of marks) {
      if (mark.start > viewport.to || mark.start + mark.length < viewport.from) continue;
      const x = viewport.clampedX(mark.start);
      const width = Math.max(MIN_MARK_WIDTH, viewport.clampedX(mark.start + mark.length) - x);
      surface.fill(MARK_COLOURS[mark.kind], x, top + 2, width, height - 4);
      const label = `${duration(mark.length)} ${mark.process}`;
      surface.write(label, x + 3, top + height / 2, width - 5);
    }
  }

  private paintBand(band: Band, isCursor: boolean): void {
    const { recording, surface, viewport } = this;
    const top = viewport.y(band);
    const brush = { recording, surface, viewport, top, height: band.height };
    const { colours } = surface;
    surface.fill(
      isCursor ? colours.chosen : band.kind === "group" ? colours.raised : colours.back,
      0,
      top,
      surface.width,
      band.height,
    );
    if (band.kind === "group" || (band.kind === "line" && band.index === 0))
      surface.fill(colours.line, 0, top, surface.width, 1);
    this.hatchUnknown(band, top);
    if (band.kind === "marks") this.paintMarks(brush, band.marks);
    else if (band.kind === "group" && !(band.isOpen && band.group.lanes.length === 1)) paintLoad(brush, band.group);
    else if (band.kind === "line") paintLine(brush, band.line);
  }

  /** The middle of a band. One that has scrolled away is at the edge. */
  private middleOf(band: Band): number {
    const y = this.viewport.y(band) + band.height / 2;
    return this.viewport.isFixed(band) ? y : Math.max(y, this.viewport.fixedEnd);
  }

  private arrow(from: Band | undefined, fromTime: number, to: Band | undefined, toTime: number): void {
    if (!from || !to) return;
    const { pen, colours } = this.surface;
    const FAR = 1e5;
    const [x0, x1] = [fromTime, toTime].map((time) => Math.max(-FAR, Math.min(this.viewport.x(time), FAR)));
    const [y0, y1] = [from, to].map((band) => this.middleOf(band));
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (turn: number) => `L${x1 - 9 * Math.cos(angle + turn)} ${y1 - 9 * Math.sin(angle + turn)}`;
    const path = new Path2D(
      `M${x0} ${y0}L${x1} ${y1}${barb(0.4)}${barb(-0.4)}L${x1} ${y1}M${x0 - 2} ${y0 - 2}h4v4h-4z`,
    );
    Object.assign(pen, { strokeStyle: colours.back, lineWidth: 3.5 }).stroke(path);
    Object.assign(pen, { strokeStyle: colours.text, fillStyle: colours.text, lineWidth: 1.2 }).stroke(path);
    pen.fill(path);
  }

  private paintWakeup(wait: Item, bandOf: (choice: Choice) => Band | undefined): void {
    const thread = wakerOf(wait);
    if (thread !== undefined) this.arrow(bandOf({ thread }), wakeTime(wait), bandOf({ item: wait }), wakeTime(wait));
  }

  /** Those that came from a thread whose lane is open. */
  private paintWakeups(thread: number): void {
    const track = this.recording.trackOf(thread, "waits");
    if (!track) return;
    const first = lowerBound(track.row().end, this.viewport.from);
    const end = lowerBound(track.row().start, this.viewport.to);
    // A wake-up ends a sleep, and begins a wait for a CPU.
    if (end - first > 2 * MAX_WAKEUPS) return;
    for (let at = first; at < end; at++)
      this.paintWakeup({ track, depth: 0, at }, (choice) => this.layout.bandOf(choice));
  }

  private paintLinks(item: Item): void {
    const bandOf = (choice: Choice) => this.layout.nearestBandOf(choice);
    if (item.track.kind === "waits") this.paintWakeup(item, bandOf);
    if (item.track.kind !== "slices") return;
    const { causes, effects } = this.recording.flowsOf(item);
    const flow = (from: Item, to: Item) =>
      this.arrow(bandOf({ item: from }), spanOf(from)[0], bandOf({ item: to }), spanOf(to)[0]);
    for (const cause of causes.slice(0, MAX_FLOWS)) flow(cause, item);
    for (const effect of effects.slice(0, MAX_FLOWS)) flow(item, effect);
  }

  private paintChoice(choice: Choice): void {
    const { viewport, surface, layout } = this;
    let span = spanOfChoice(choice);
    if (!span) return;
    if ("item" in choice && choice.item.track.kind === "counter")
      span = [span[0], valueEnd(this.recording, choice.item.track, choice.item.at)];
    const band = "mark" in choice ? layout.bands.find(({ key }) => key === choice.mark.kind) : layout.bandOf(choice);
    const left = viewport.clampedX(span[0]);
    const width = Math.max(viewport.clampedX(span[1]) - left, MIN_MARK_WIDTH);
    const isInWindow = span[0] <= viewport.to && span[1] >= viewport.from;
    if ("mark" in choice && isInWindow) {
      for (const x of [left, left + width])
        surface.fill(MARK_COLOURS[choice.mark.kind], x - 0.5, AXIS_HEIGHT, 1.5, surface.height);
    }
    const isCovered = band && !viewport.isFixed(band) && viewport.y(band) < viewport.fixedEnd;
    if (band && isInWindow && !isCovered) surface.outline(left, viewport.y(band) + 1, width, band.height - 2);
    if ("item" in choice) this.paintLinks(choice.item);
  }

  private paintRange(range: Span): void {
    const { surface, viewport } = this;
    const { colours, height } = surface;
    const [left, right] = range.map((time) => viewport.clampedX(time));
    surface.pen.globalAlpha = 0.55;
    surface.fill(colours.back, viewport.left, AXIS_HEIGHT, left - viewport.left, height);
    surface.fill(colours.back, right, AXIS_HEIGHT, surface.width - right, height);
    surface.pen.globalAlpha = 1;
    if (right <= viewport.left || left >= surface.width) return;
    for (const x of [left, right]) surface.fill(colours.accent, x - 0.5, 0, 1, height);
    surface.fill(colours.accent, left, AXIS_HEIGHT - 3, right - left, 3);
    const label = duration(range[1] - range[0]);
    const width = surface.widthOf(label) + 10;
    const x = Math.max(viewport.left, Math.min((left + right - width) / 2, surface.width - width));
    surface.fill(colours.accent, x, 2, width, AXIS_HEIGHT - 4);
    surface.write(label, x + 5, AXIS_HEIGHT / 2, width, colours.back);
  }

  private paintAxis(): void {
    const { surface, viewport } = this;
    const { colours } = surface;
    surface.fill(colours.back, 0, 0, surface.width, AXIS_HEIGHT);
    const step = roundStep(viewport.perPixel * TICK_DISTANCE);
    for (let time = Math.ceil(viewport.from / step) * step; time <= viewport.to; time += step) {
      surface.write(sinceStart(time, step), viewport.x(time) + 4, AXIS_HEIGHT / 2, TICK_DISTANCE - 4, colours.soft);
      surface.fill(colours.line, viewport.x(time), 4, 1, AXIS_HEIGHT - 4);
    }
  }

  paint({ choice, range, cursor, hovered }: Scene): void {
    const { surface, viewport, layout } = this;
    for (const band of viewport.visibleBands()) this.paintBand(band, band === cursor);
    if (viewport.fixedEnd > layout.marksEnd) {
      surface.fill(surface.colours.accent, 0, viewport.fixedEnd - 1, surface.width, 2);
    }
    if (hovered !== undefined) this.paintWakeups(hovered);
    if (choice) this.paintChoice(choice);
    this.paintAxis();
    if (range) this.paintRange(range);
  }
}
