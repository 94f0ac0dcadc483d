// The titles at the timeline's left edge. Only those that are in view exist.

import type { App } from "../app";
import { duration, plural } from "../format";
import { type Content, element } from "../ui/dom";
import { trackName } from "../ui/names";
import type { Lane } from "./lanes";
import { AXIS_HEIGHT, type Band } from "./layout";
import { describeCounter } from "./rows";
import type { Viewport } from "./viewport";

const soft = (text: string) => element("span", { className: "soft" }, text);

function describeLane({ recording }: App, lane: Lane): string {
  const owner = recording.data.threads[lane.owner ?? -1];
  const values = lane.tracks[0]?.kind === "counter" ? `: ${describeCounter(lane.tracks[0])}` : "";
  return `${lane.title}${owner?.process ? ` of ${owner.process}` : ""}${values}`;
}

/** What the keyboard's cursor is on. */
export function describeBand(app: App, band: Band): string {
  if (band.kind === "marks") return band.title;
  if (band.kind === "group") return `${band.title}, ${band.isOpen ? "open" : "closed"}`;
  if (band.kind === "more") return band.hidden > 0 ? `${plural(band.hidden, "more level")}` : "Fewer levels";
  const { line } = band;
  const kinds: Record<string, string> = { runs: "states", waits: "states", log: "log" };
  const isOfSlices = "tracks" in line && line.tracks[0].kind === "slices";
  const what =
    "samples" in line ? "samples" : isOfSlices ? `slices at depth ${line.depth}` : kinds[line.tracks[0].kind];
  return [describeLane(app, band.lane), what].filter(Boolean).join(", ");
}

function laneTitle(app: App, { lane, isPinned }: Band & { lane: Lane }): Content[] {
  const [track] = lane.tracks;
  const text = element("span", { className: "text" }, track?.kind === "counter" ? trackName(lane.title) : lane.title);
  if (track?.kind === "counter") text.append(soft(describeCounter(track)));
  if (isPinned) text.append(soft(` ${app.recording.data.threads[lane.owner ?? -1]?.process ?? ""}`));
  return [text, element("button", { className: "pin", tabIndex: -1 }, isPinned ? "Unpin" : "Pin")];
}

function groupTitle({ title, isOpen, group }: Band & { kind: "group" }): Content[] {
  const text = element("span", { className: `text ${group.parent ? "soft" : ""}` }, trackName(title));
  return [text, element("span", { className: "soft fold" }, isOpen ? "▾" : "▸")];
}

function contentOf(app: App, band: Band): Content[] {
  const text = (...parts: Content[]) => [element("span", { className: "text" }, ...parts)];
  if (band.kind === "line") return band.index === 0 ? laneTitle(app, band) : [];
  if (band.kind === "group") return groupTitle(band);
  return text(soft(`${band.kind === "more" ? (band.hidden > 0 ? "▸ " : "▴ ") : ""}${describeBand(app, band)}`));
}

function titleOf(app: App, viewport: Viewport, band: Band, isCursor: boolean): HTMLElement {
  const title = element("div", { className: "title", title: describeBand(app, band) }, ...contentOf(app, band));
  const classes = {
    group: band.kind === "group",
    inner: band.kind === "group" ? band.group.parent !== undefined : !band.isPinned,
    blank: band.kind === "more" || (band.kind === "line" && band.index > 0),
    fixed: viewport.isFixed(band),
    pinned: band.isPinned,
    selected: "lane" in band && band.lane.thread !== undefined && band.lane.id === app.state.thread,
    current: isCursor,
  };
  for (const [name, isSet] of Object.entries(classes)) title.classList.toggle(name, isSet);
  title.dataset.band = band.key;
  Object.assign(title.style, { top: `${viewport.y(band)}px`, height: `${band.height}px` });
  return title;
}

export function showTitles(app: App, place: HTMLElement, viewport: Viewport, cursor: Band | undefined): void {
  const corner = element(
    "div",
    { className: "title blank fixed" },
    soft(`${duration(viewport.to - viewport.from)} shown`),
  );
  Object.assign(corner.style, { top: "0", height: `${AXIS_HEIGHT}px`, paddingTop: "2px" });
  place.style.width = `${viewport.left}px`;
  place.replaceChildren(
    ...viewport.visibleBands().map((band) => titleOf(app, viewport, band, band === cursor)),
    corner,
  );
}
