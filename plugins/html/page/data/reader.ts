// Reading the columns that the exporter's columns.rs writes.

/** The value at a position is `values[position & mask]`, so that equal values take no room. */
export interface Repeating {
  values: Float64Array;
  mask: number;
}

export class Reader {
  private readonly view: DataView;

  constructor(
    private readonly bytes: Uint8Array,
    public at: number,
  ) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset);
  }

  /** A varint. */
  next(): number {
    let byte = this.bytes[this.at++];
    if (byte < 128) return byte;
    let value = byte & 127;
    for (let scale = 128; byte >= 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  /** The lowest bit is the sign. */
  signed(): number {
    const value = this.next();
    return value & 1 ? -(value + 1) / 2 : value / 2;
  }

  float(): number {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  integers(length: number): Int32Array {
    const values = new Int32Array(length);
    for (let at = 0; at < length; at++) values[at] = this.next();
    return values;
  }

  numbers(length: number): Float64Array {
    const values = new Float64Array(length);
    for (let at = 0; at < length; at++) values[at] = this.next();
    return values;
  }

  /** Values that rise, each given by its difference from the one before. */
  rising(length: number): Int32Array {
    const values = new Int32Array(length);
    for (let at = 0, sum = 0; at < length; at++) {
      sum += this.next() >>> 1;
      values[at] = sum;
    }
    return values;
  }

  /** Values that are each given with how many times they come. */
  runs(length: number): Repeating {
    const values = new Float64Array(length);
    for (let at = 0; at < length; ) {
      const value = this.next();
      const end = at + this.next();
      if (at === 0 && end === length) return { values: Float64Array.of(value), mask: 0 };
      for (; at < end; at++) values[at] = value;
    }
    return { values, mask: -1 };
  }
}

/** Names, arguments and log lines. Each is decoded when it is first asked for. */
export class Texts {
  private readonly starts: Float64Array;
  private readonly known: (string | undefined)[];
  private readonly decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(
    private readonly bytes: Uint8Array,
    offset: number,
  ) {
    const reader = new Reader(bytes, offset);
    const lengths = reader.numbers(reader.next());
    this.known = new Array(lengths.length);
    this.starts = new Float64Array(lengths.length + 1);
    this.starts[0] = reader.at;
    for (let id = 0; id < lengths.length; id++) this.starts[id + 1] = this.starts[id] + lengths[id];
  }

  get count(): number {
    return this.known.length;
  }

  get(id: number): string {
    return (this.known[id] ??= this.decoder.decode(this.bytes.subarray(this.starts[id], this.starts[id + 1])));
  }
}

export async function inflate(base64: string): Promise<Uint8Array<ArrayBuffer>> {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
