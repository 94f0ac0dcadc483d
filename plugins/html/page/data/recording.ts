// All that the page holds, decoded, with the names by which links know things.

import type { Engine } from "./engine";
import { type Profile, readProfile } from "./profile";
import { Reader, Texts } from "./reader";
import { type Item, isSameItem, Track } from "./track";
import type { Data, Span, Thread, TrackKind } from "./types";
import { Windows } from "./windows";

/** A track's number, its row and a position there. */
const PLACE_LENGTH = 3;

export function threadName(thread: Thread): string {
  return thread.tid < 0 ? thread.name || "All threads" : `${thread.name} ${thread.tid}`;
}

export function processName(thread: Thread): string {
  return thread.pid < 0 ? thread.process : `${thread.process} ${thread.pid}`;
}

/** Gives each name back, with a number after it if it was given before. */
export function distinctNames(): (name: string) => string {
  const counts = new Map<string, number>();
  return (name) => {
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    return count === 1 ? name : `${name} #${count}`;
  };
}

export class Recording {
  readonly texts: Texts;
  readonly tracks: Track[];
  /** What links know each thread and each input by. */
  readonly threadIds: string[];
  readonly inputIds: string[];
  /** By input, the times that passed the filters. */
  readonly inputWindows: Windows[];
  /** From the first of those to the last. */
  readonly whole: Span;
  private readonly windows: Windows[];
  private readonly profiles: Profile[] = [];
  private readonly threadTracks = new Map<number, Track[]>();
  private flows?: Int32Array;

  constructor(
    readonly data: Data,
    private readonly bytes: Uint8Array,
    readonly engine: Engine,
  ) {
    this.texts = new Texts(bytes, data.texts);
    this.inputIds = data.inputs.map((input) => input.name).map(distinctNames());
    this.threadIds = data.threads.map(threadName).map(distinctNames());
    this.windows = data.windows.map((edges) => new Windows(edges));
    this.inputWindows = data.inputs.map(({ windows, times }) =>
      windows === null ? new Windows(times ?? []) : this.windows[windows],
    );
    const bounds = this.inputWindows.flatMap((windows) => windows.bounds ?? []).sort((a, b) => a - b);
    this.whole = [bounds[0] ?? 0, bounds.at(-1) ?? 0];
    this.tracks = data.tracks.map((stored) => new Track(stored, bytes));
    const distinct = distinctNames();
    for (const track of this.tracks) {
      track.id = distinct(this.describeTrack(track));
      if (track.thread !== undefined) this.threadTracks.set(track.thread, [...this.tracksOf(track.thread), track]);
    }
  }

  private describeTrack(track: Track): string {
    if (track.thread !== undefined) return `${track.kind} of ${this.threadIds[track.thread]}`;
    const owner = track.owner === undefined ? "" : ` of ${processName(this.data.threads[track.owner])}`;
    return this.trackTitle(track) + owner;
  }

  /** That of a track which is no thread's own. */
  trackTitle(track: Track): string {
    const name = track.name || { log: "Log", slices: "Slices", counter: "Counter" }[track.kind as string];
    // A process's tracks have its main thread.
    const owner = this.data.threads[track.owner ?? -1];
    const thread = owner && owner.tid !== owner.pid && owner.tid >= 0 ? `(${threadName(owner)})` : "";
    return [track.cpu === undefined ? "" : `CPU ${track.cpu}`, name, thread].filter(Boolean).join(" ");
  }

  /** The stacks as graphs show them, or as they were recorded. */
  profile(form: "tidy" | "recorded"): Profile {
    const index = form === "tidy" ? 0 : this.data.profiles.length - 1;
    return (this.profiles[index] ??= readProfile(this.bytes, this.data.profiles[index]));
  }

  tracksOf(thread: number): Track[] {
    return this.threadTracks.get(thread) ?? [];
  }

  trackOf(thread: number, kind: TrackKind): Track | undefined {
    return this.tracksOf(thread).find((track) => track.kind === kind);
  }

  hasScheduling(thread: number): boolean {
    return this.tracksOf(thread).some((track) => track.kind === "runs" || track.kind === "waits");
  }

  /** None if no filter cut the time of this thread, or with no thread, of this input. */
  windowsOf(input: number, thread: number | undefined): Windows | undefined {
    const index = thread === undefined ? this.data.inputs[input].windows : this.data.threads[thread].windows;
    return index === null ? undefined : this.windows[index];
  }

  /** The slices that led to one, and those that it led to. */
  flowsOf(item: Item): { causes: Item[]; effects: Item[] } {
    const reader = new Reader(this.bytes, this.data.flows);
    const places = (this.flows ??= reader.integers(reader.next() * 2 * PLACE_LENGTH));
    const placed = (at: number) => ({ track: this.tracks[places[at]], depth: places[at + 1], at: places[at + 2] });
    const causes = [];
    const effects = [];
    for (let cause = 0; cause < places.length; cause += 2 * PLACE_LENGTH) {
      const effect = cause + PLACE_LENGTH;
      if (isSameItem(item, placed(effect))) causes.push(placed(cause));
      if (isSameItem(item, placed(cause))) effects.push(placed(effect));
    }
    return { causes, effects };
  }
}
