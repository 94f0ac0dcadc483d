// Searching numbers that rise.

/** The first index from `low` on whose value is at least `wanted`. The nearer that is, the sooner it is found. */
export function lowerBound(values: Float64Array | Int32Array, wanted: number, low = 0, limit = values.length): number {
  let high = low;
  for (let step = 1; high < limit && values[high] < wanted; step *= 2) {
    low = high + 1;
    high += step;
  }
  high = Math.min(high, limit);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}
