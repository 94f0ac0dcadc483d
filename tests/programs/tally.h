// What tally.c has inlined.
static inline unsigned mix(unsigned value) {
  return (value ^ value >> 7) * 2654435761u + 1;
}
