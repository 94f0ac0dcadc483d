// Numbers as text, rounded as the command line rounds them.

/** As Rust prints it: a value that lies exactly halfway goes to the even digit. */
export function fixed(value: number, digits: number): string {
  const isHalfway = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  if (!isHalfway) return value.toFixed(digits);
  const below = Math.floor(value * 10 ** digits);
  return ((below % 2 === 0 ? below : below + 1) / 10 ** digits).toFixed(digits);
}

export function duration(nanoseconds: number): string {
  const size = Math.abs(nanoseconds);
  if (size === 0) return "0";
  if (size < 1e3) return `${fixed(nanoseconds, 0)} ns`;
  if (size < 1e6) return `${fixed(nanoseconds / 1e3, 1)} µs`;
  if (size < 1e8) return `${fixed(nanoseconds / 1e6, 2)} ms`;
  if (size < 1e9) return `${fixed(nanoseconds / 1e6, 1)} ms`;
  return `${fixed(nanoseconds / 1e9, 3)} s`;
}

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const SMALL = new Intl.NumberFormat("en-US", { maximumFractionDigits: 4 });
const PRECISE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12 });
const ROUGH = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });
const EXACT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 21 });

export function count(value: number): string {
  const size = Math.abs(value);
  return (size < 0.01 ? PRECISE : size < 100 ? SMALL : WHOLE).format(value + 0);
}

/** A weight in its event's unit. */
export function amount(value: number, unit: string): string {
  if (unit === "nanoseconds") return duration(value);
  return unit === "bytes" ? `${WHOLE.format(value)} B` : count(value);
}

export function percent(part: number, whole: number): string {
  return `${fixed(whole === 0 ? 0 : (100 * part) / whole, 2)}%`;
}

export function withSign(text: string): string {
  return text.startsWith("-") || text === "0" ? text : `+${text}`;
}

export function capitalized(text: string): string {
  return text[0].toUpperCase() + text.slice(1);
}

export function plural(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** The units that have larger ones, in steps of a thousand. */
const UNIT_LADDERS = [
  ["bytes", "kB", "MB", "GB", "TB"],
  ["Hz", "kHz", "MHz", "GHz"],
];

/** A counter's value with all of its digits. */
export function exactValue(value: number, unit: string): string {
  // The kernel gives -1 as a CPU leaves an idle state.
  if (unit === "state") return value === -1 ? "not idle" : `state ${value}`;
  return `${EXACT.format(value)} ${unit}`.trim();
}

/** The same in the unit that suits its size. */
export function roughValue(value: number, unit: string): string {
  if (unit === "nanoseconds" || unit === "ns") return duration(value);
  const ladder = UNIT_LADDERS.find((units) => units.includes(unit));
  if (!ladder) return Number.isInteger(value) ? exactValue(value, unit) : `${ROUGH.format(value)} ${unit}`.trim();
  let step = ladder.indexOf(unit);
  for (; Math.abs(value) >= 1000 && step + 1 < ladder.length; step++) value /= 1000;
  return `${ROUGH.format(value)} ${ladder[step]}`;
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
