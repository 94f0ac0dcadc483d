// Painting on a canvas in the page's colours.

import { splitName } from "./names";

const COLOURS = ["text", "soft", "line", "accent", "back", "raised", "chosen"] as const;
/** Boxes are light in both schemes. */
export const ON_BOX = "#111";

export class Surface {
  readonly pen: CanvasRenderingContext2D;
  readonly width: number;
  readonly colours: Record<(typeof COLOURS)[number], string>;
  private readonly letter: number;

  /** Clears a canvas, and sizes it for the screen's pixels. */
  constructor(
    canvas: HTMLCanvasElement,
    readonly height: number,
  ) {
    this.width = canvas.clientWidth;
    const size = { width: Math.round(this.width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    canvas.style.height = `${height}px`;
    const style = getComputedStyle(canvas);
    const colours = COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]);
    this.colours = Object.fromEntries(colours);
    this.pen = canvas.getContext("2d") as CanvasRenderingContext2D;
    this.pen.reset();
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `11.5px ${style.getPropertyValue("--mono")}`;
    this.pen.textBaseline = "middle";
    this.letter = this.pen.measureText("m").width;
  }

  fill(colour: string, x: number, y: number, width: number, height: number): void {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  widthOf(text: string): number {
    return text.length * this.letter;
  }

  /** A function's name, without its package if that does not fit, and then without its class. */
  fitting(name: string, room: number): string {
    if (this.widthOf(name) <= room || room < 3 * this.letter) return name;
    const [qualifier, rest] = splitName(name);
    return qualifier === "" || this.widthOf(rest) <= room ? rest : rest.replace(/^.*?(\.|::)/, "");
  }

  /** Writes as much of a label as fits. */
  write(label: string, x: number, y: number, room: number, colour = ON_BOX): void {
    const fits = Math.floor(room / this.letter);
    if (fits < 3) return;
    this.pen.fillStyle = colour;
    this.pen.fillText(label.length <= fits ? label : `${label.slice(0, fits - 1)}…`, x, y, room);
  }

  /** A frame in two tones, so that it shows on any box and on either background. */
  outline(x: number, y: number, width: number, height: number): void {
    this.pen.lineWidth = 2;
    this.pen.strokeStyle = "#fff";
    this.pen.strokeRect(x - 1, y - 1, width + 2, height + 2);
    this.pen.strokeStyle = "#000";
    this.pen.strokeRect(x + 1, y + 1, width - 2, height - 2);
  }
}

/** A number that is the same for one name on every page. */
export function hashOf(name: string): number {
  const MAX_LETTERS = 200;
  let hash = 7;
  for (let at = 0; at < name.length && at < MAX_LETTERS; at++) hash = (Math.imul(hash, 31) + name.charCodeAt(at)) >>> 0;
  return hash;
}
