// From times and bands to the canvas's pixels, and back.

import type { Span } from "../data/types";
import { AXIS_HEIGHT, type Band, type Layout } from "./layout";

const MAX_TITLE_WIDTH = 250;
const MAX_TITLE_SHARE = 0.34;
/** What is pinned scrolls with the rest if it would take more of the height than this. */
const MAX_PINNED_SHARE = 0.8;

export class Viewport {
  readonly from: number;
  readonly to: number;
  /** Where the titles end. */
  readonly left: number;
  readonly perPixel: number;
  /** Where the part that does not scroll ends. */
  readonly fixedEnd: number;

  constructor(
    private readonly layout: Layout,
    window: Span,
    readonly width: number,
    readonly height: number,
    private readonly scrollTop: number,
  ) {
    [this.from, this.to] = window;
    this.left = Math.round(Math.min(MAX_TITLE_WIDTH, width * MAX_TITLE_SHARE));
    // A hidden frame has no room beside the titles, and time must still run forwards.
    this.perPixel = (this.to - this.from) / Math.max(width - this.left, 1);
    this.fixedEnd = layout.pinnedEnd <= height * MAX_PINNED_SHARE ? layout.pinnedEnd : layout.marksEnd;
  }

  x(time: number): number {
    return this.left + (time - this.from) / this.perPixel;
  }

  /** The same, kept within the part that has tracks. */
  clampedX(time: number): number {
    return Math.min(this.width, Math.max(this.left, this.x(time)));
  }

  time(x: number): number {
    return this.from + (x - this.left) * this.perPixel;
  }

  isFixed(band: Band): boolean {
    return band.top < this.fixedEnd;
  }

  y(band: Band): number {
    return this.isFixed(band) ? band.top : band.top - this.scrollTop;
  }

  /** Those that scroll come first, since the others lie over them. */
  visibleBands(): Band[] {
    const isInView = (band: Band) => this.y(band) + band.height > this.fixedEnd && this.y(band) < this.height;
    const { bands } = this.layout;
    return [
      ...bands.filter((band) => !this.isFixed(band) && isInView(band)),
      ...bands.filter((band) => this.isFixed(band)),
    ];
  }

  bandAt(y: number): Band | undefined {
    const top = y < this.fixedEnd ? y : y + this.scrollTop;
    return y < AXIS_HEIGHT ? undefined : this.layout.bands.find((band) => top < band.top + band.height);
  }
}
