// Where each line of the timeline lies: what is pinned, what the filter keeps, and which groups are open.

import type { Recording } from "../data/recording";
import type { Track } from "../data/track";
import type { Mark } from "../data/types";
import { plural } from "../format";
import { search } from "../patterns";
import type { Scope } from "../scope";
import { type Choice, threadOfChoice } from "../trace/choice";
import { type Group, groupsOf, type Lane, type Line, linesOf } from "./lanes";

export const AXIS_HEIGHT = 22;
const HEIGHTS = { marks: 20, group: 22, line: 18, samples: 24, counter: 36, more: 18 };
/** Deeper slices show once the user asks for them. */
const USUAL_DEPTH = 10;
const PINNED_DEPTH = 4;
/** A timeline that is no taller than this with every group open starts so. */
const MAX_OPEN_HEIGHT = 900;

type Content =
  | { kind: "marks"; title: string; marks: Mark[] }
  | { kind: "group"; group: Group; title: string; isOpen: boolean }
  | { kind: "line"; lane: Lane; line: Line; index: number }
  /** It shows or hides the deeper slices of its lane. */
  | { kind: "more"; lane: Lane; hidden: number };

export type Band = Content & {
  /** It stays the same as the layout changes. */
  key: string;
  top: number;
  height: number;
  isPinned: boolean;
};

function heightOf(line: Line): number {
  if ("samples" in line) return HEIGHTS.samples;
  return line.tracks[0].kind === "counter" ? HEIGHTS.counter : HEIGHTS.line;
}

export function allLanes(group: Group): Lane[] {
  return [...group.lanes, ...(group.constants?.lanes ?? [])];
}

export class Layout {
  bands: Band[] = [];
  /** Where the bands end that stay on top: the axis and the marks, and then what is pinned. */
  marksEnd = AXIS_HEIGHT;
  pinnedEnd = AXIS_HEIGHT;
  readonly groups: Group[];
  private readonly lanes: Lane[];
  private readonly laneOfTrack = new Map<Track, Lane>();
  private readonly laneOfThread = new Map<number, Lane>();
  private readonly open = new Set<Group>();
  /** Under a filter all groups are open, except for these. */
  private readonly closedUnderFilter = new Set<Group>();
  private readonly deep = new Set<Lane>();
  private pinned: Lane[] = [];
  private filter = "";
  private matches?: Set<Lane>;

  constructor(private readonly recording: Recording) {
    this.groups = groupsOf(recording);
    this.lanes = this.groups.flatMap(allLanes);
    for (const lane of this.lanes) {
      for (const track of lane.tracks) this.laneOfTrack.set(track, lane);
      if (lane.thread !== undefined) this.laneOfThread.set(lane.thread, lane);
    }
    const lanes = this.groups.flatMap((group) => group.lanes);
    const isSmall =
      lanes.length < MAX_OPEN_HEIGHT &&
      lanes.flatMap((lane) => linesOf(lane, USUAL_DEPTH)).reduce((sum, line) => sum + heightOf(line), 0) <=
        MAX_OPEN_HEIGHT;
    const processes = this.groups.filter((group) => allLanes(group)[0].owner !== undefined);
    // With a start-up or a frame to show, that opens its own process.
    const first = recording.data.marks.length > 0 ? [] : (processes.length > 0 ? processes : this.groups).slice(0, 1);
    for (const group of isSmall ? this.groups : first) this.open.add(group);
  }

  get height(): number {
    const last = this.bands.at(-1);
    return last ? last.top + last.height : AXIS_HEIGHT;
  }

  laneOf(choice: Choice): Lane | undefined {
    if ("item" in choice) return this.laneOfTrack.get(choice.item.track);
    return this.laneOfThread.get(threadOfChoice(choice) ?? -1);
  }

  /** The band of an item, or the first of a thread. None if it is folded away. */
  bandOf(choice: Choice): Band | undefined {
    const lane = this.laneOf(choice);
    const holds = (line: Line) =>
      !("item" in choice) ||
      ("tracks" in line && line.depth === choice.item.depth && line.tracks.includes(choice.item.track));
    return this.bands.find((band) => band.kind === "line" && band.lane === lane && holds(band.line));
  }

  /** The same, or else that of the group which it is folded into. */
  nearestBandOf(choice: Choice): Band | undefined {
    const lane = this.laneOf(choice);
    const ofLane = () => this.bands.findLast((band) => "lane" in band && band.lane === lane);
    return (
      this.bandOf(choice) ?? ofLane() ?? this.bands.find((band) => band.kind === "group" && band.group === lane?.group)
    );
  }

  isFilteredOut(lane: Lane): boolean {
    return this.matches?.has(lane) === false;
  }

  /** Opens whatever holds a choice. */
  unfold(choice: Choice): void {
    const lane = this.laneOf(choice);
    for (let group = lane?.group; group; group = group.parent) {
      this.open.add(group);
      this.closedUnderFilter.delete(group);
    }
    const usualDepth = lane && this.pinned.includes(lane) ? PINNED_DEPTH : USUAL_DEPTH;
    if (lane && "item" in choice && choice.item.depth >= usualDepth) this.deep.add(lane);
  }

  toggle(band: Band): void {
    const flip = <T>(set: Set<T>, member: T) => set.delete(member) || set.add(member);
    if (band.kind === "group") flip(this.matches ? this.closedUnderFilter : this.open, band.group);
    if (band.kind === "more") flip(this.deep, band.lane);
  }

  private applyFilter(filter: string): void {
    if (filter === this.filter) return;
    const { engine, data } = this.recording;
    const namesOf = (lane: Lane) => [
      lane.title,
      (lane.group?.parent ?? lane.group)?.title ?? "",
      data.threads[lane.owner ?? -1]?.process ?? "",
    ];
    this.filter = filter;
    this.matches = filter ? new Set(search(engine, filter, this.lanes, namesOf)) : undefined;
    this.closedUnderFilter.clear();
  }

  private add(content: Content, key: string, height: number, isPinned: boolean): void {
    this.bands.push({ ...content, key, top: this.height, height, isPinned });
  }

  private addLane(lane: Lane, isPinned: boolean): void {
    const usualDepth = isPinned ? PINNED_DEPTH : USUAL_DEPTH;
    const lines = linesOf(lane, this.deep.has(lane) ? Infinity : usualDepth);
    for (const [index, line] of lines.entries()) {
      this.add({ kind: "line", lane, line, index }, `${index} ${lane.id}`, heightOf(line), isPinned);
    }
    const deeper = lane.tracks.reduce((sum, track) => sum + Math.max(0, track.depth - usualDepth), 0);
    const hidden = this.deep.has(lane) ? 0 : deeper;
    if (deeper > 0) this.add({ kind: "more", lane, hidden }, `more ${lane.id}`, HEIGHTS.more, isPinned);
  }

  private isOpen(group: Group): boolean {
    if (!this.matches) return this.open.has(group);
    // Constant counters that only their process's name has matched stay folded.
    const isOfWholeProcess = group.parent && allLanes(group.parent).every((lane) => this.matches?.has(lane));
    return this.closedUnderFilter.has(group) === Boolean(isOfWholeProcess && group.lanes.length > 1);
  }

  private addGroup(group: Group, isShown: (lane: Lane) => boolean): void {
    if (!allLanes(group).some(isShown)) return;
    const isOpen = this.isOpen(group);
    const title = group.parent ? plural(group.lanes.filter(isShown).length, group.title) : group.title;
    this.add(
      { kind: "group", group, title, isOpen },
      `group ${group.parent?.title} ${group.title}`,
      HEIGHTS.group,
      false,
    );
    if (!isOpen) return;
    for (const lane of group.lanes.filter(isShown)) this.addLane(lane, false);
    if (group.constants) this.addGroup(group.constants, isShown);
  }

  arrange(filter: string, pins: string[], scope: Scope): void {
    this.applyFilter(filter);
    this.bands = [];
    for (const kind of ["Start-up", "Missed frame"]) {
      const isShown = (mark: Mark) => mark.kind === kind && scope.isOfChoice(mark.input, mark.thread ?? undefined);
      const marks = this.recording.data.marks.filter(isShown);
      if (marks.length > 0)
        this.add({ kind: "marks", title: plural(marks.length, kind.toLowerCase()), marks }, kind, HEIGHTS.marks, true);
    }
    this.marksEnd = this.height;
    this.pinned = pins.flatMap((id) => this.lanes.find((lane) => lane.id === id) ?? []);
    for (const lane of this.pinned) this.addLane(lane, true);
    this.pinnedEnd = this.height;
    const isShown = (lane: Lane) =>
      !this.pinned.includes(lane) && !this.isFilteredOut(lane) && scope.isOfChoice(lane.input, lane.owner);
    for (const group of this.groups) this.addGroup(group, isShown);
  }
}
