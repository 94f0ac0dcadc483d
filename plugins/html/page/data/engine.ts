// The command line's own code for regular expressions and for noise. The crate in ../../engine says what each call does.

interface Exports {
  memory: WebAssembly.Memory;
  buffer(length: number): number;
  compile(length: number): number;
  is_match(length: number): number;
  compare(length: number): number;
}

/** What one side of a comparison has of a function, or in all. */
export interface SideSum {
  samples: number;
  period: number;
  magnitude: number;
  runs: number[];
}

export type Both<T> = [before: T, after: T];

export interface Difference {
  shares: Both<number>;
  share_is_significant: boolean;
  costs: Both<{ mean: number }>;
  noise: number;
}

/** A UTF-16 unit takes at most this many bytes of UTF-8. */
const MAX_BYTES_PER_UNIT = 3;

export class Engine {
  private readonly encoder = new TextEncoder();

  private constructor(private readonly exports: Exports) {}

  static async load(module: BufferSource): Promise<Engine> {
    const { instance } = await WebAssembly.instantiate(module);
    return new Engine(instance.exports as unknown as Exports);
  }

  private buffer(length: number): Uint8Array {
    // The call may move the memory.
    const start = this.exports.buffer(length);
    return new Uint8Array(this.exports.memory.buffer, start, length);
  }

  private write(text: string): number {
    return this.encoder.encodeInto(text, this.buffer(text.length * MAX_BYTES_PER_UNIT)).written;
  }

  private read(length: number): string {
    return new TextDecoder().decode(this.buffer(length));
  }

  /** Makes it the pattern of `isMatch`. Says what is wrong with it, or nothing. */
  compile(pattern: string): string {
    return this.read(this.exports.compile(this.write(pattern)));
  }

  isMatch(text: string): boolean {
    return this.exports.is_match(this.write(text)) !== 0;
  }

  compare(sums: Both<SideSum>, totals: Both<SideSum>, subject: "whole" | "function", isExact: boolean): Difference {
    const question = JSON.stringify({ sums, totals, subject, is_exact: isExact });
    return JSON.parse(this.read(this.exports.compare(this.write(question))));
  }
}
