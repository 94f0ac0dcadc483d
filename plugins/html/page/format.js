// Numbers as text.

/** A length of time, with about three significant digits. */
export function duration(/** @type {number} */ nanoseconds) {
  const size = Math.abs(nanoseconds);
  if (size === 0) return "0";
  if (size < 1e3) return `${Math.round(nanoseconds)} ns`;
  if (size < 1e6) return `${(nanoseconds / 1e3).toFixed(1)} µs`;
  if (size < 1e8) return `${(nanoseconds / 1e6).toFixed(2)} ms`;
  return `${(nanoseconds / 1e9).toFixed(3)} s`;
}

/** A weight in its event's unit. */
export function amount(/** @type {number} */ value, /** @type {string} */ unit) {
  if (unit === "nanoseconds") return duration(value);
  const digits = Math.round(value).toLocaleString("en-US");
  return unit === "bytes" ? `${digits} B` : digits;
}

export function percent(/** @type {number} */ part, /** @type {number} */ whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(2)}%`;
}

/** A moment, in seconds, with as many digits as a step of the axis needs. */
export function moment(/** @type {number} */ nanoseconds, step = 1e3) {
  const digits = Math.min(9, Math.max(0, 9 - Math.floor(Math.log10(step))));
  return `${(nanoseconds / 1e9).toFixed(digits)} s`;
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`. */
export function roundStep(/** @type {number} */ least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** Tests names against a regular expression, and against the same text as it stands. */
export function matcher(/** @type {string} */ term) {
  try {
    const pattern = new RegExp(term, "i");
    return (/** @type {string} */ name) => name.includes(term) || pattern.test(name);
  } catch {
    return (/** @type {string} */ name) => name.includes(term);
  }
}
