// Remembering results while what they depend on stays the same.

/** Two, so that a step back is as quick as a step that changes nothing. */
const MAX_KEPT = 2;

/** By identity, and lists by their members. */
export function isSame(one: unknown, other: unknown): boolean {
  if (one === other) return true;
  if (!Array.isArray(one) || !Array.isArray(other)) return false;
  return one.length === other.length && one.every((value, at) => isSame(value, other[at]));
}

/** Gives `make` with a memory. */
export function memo<Arguments extends unknown[], Result>(
  make: (...given: Arguments) => Result,
  kept = MAX_KEPT,
): (...given: Arguments) => Result {
  let known: { given: Arguments; result: Result }[] = [];
  return (...given) => {
    const found = known.find((entry) => isSame(entry.given, given)) ?? { given, result: make(...given) };
    known = [found, ...known.filter((entry) => entry !== found)].slice(0, kept);
    return found.result;
  };
}
