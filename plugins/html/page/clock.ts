// Moments as text: from the recording's start, and in its own time as the command line prints and takes that.

import type { Input, Span } from "./data/types";
import { duration } from "./format";

const SECOND = 1_000_000_000n;

/** With all nine digits. */
function seconds(nanoseconds: bigint): string {
  const size = nanoseconds < 0n ? -nanoseconds : nanoseconds;
  return `${nanoseconds < 0n ? "-" : ""}${size / SECOND}.${String(size % SECOND).padStart(9, "0")}`;
}

/** To a microsecond, unless that would lose anything. */
function exactSeconds(nanoseconds: bigint): string {
  return `${seconds(nanoseconds).replace(/000$/, "")}s`;
}

export function ownTime(input: Input, time: number): string {
  return `${seconds(BigInt(input.origin) + BigInt(Math.round(time))).slice(0, -3)}s`;
}

/** A time of the page, with as many digits as a step of the axis needs. */
export function sinceStart(time: number, step = 1e3): string {
  const digits = Math.min(9, Math.max(0, 9 - Math.floor(Math.log10(step))));
  return `${(time / 1e9).toFixed(digits)} s`;
}

/** Inputs that were recorded apart have no own time in common. */
function sharedOrigin(inputs: Input[]): bigint | undefined {
  const origins = new Set(inputs.filter((input) => input.times).map((input) => input.origin));
  return origins.size === 1 ? BigInt([...origins][0]) : undefined;
}

/** What `--time` takes for a range. */
export function timeOption(inputs: Input[], range: Span): string {
  const origin = sharedOrigin(inputs);
  const ends = range.map((time) => exactSeconds((origin ?? 0n) + BigInt(time)));
  return `${origin === undefined ? "" : "@"}${ends.join("..")}`;
}

export function describeRange(inputs: Input[], range: Span): string {
  return `${duration(range[1] - range[0])}, ${timeOption(inputs, range)}`;
}

/** The nearest time that is a whole microsecond on the recording's own clock. */
export function toMicrosecond(inputs: Input[], time: number): number {
  const offset = Number((sharedOrigin(inputs) ?? 0n) % 1000n);
  return Math.round((time + offset) / 1000) * 1000 - offset;
}
