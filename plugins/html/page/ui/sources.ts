// Source text from a folder that the reader picks. It stays in the browser.

import type { SourceText } from "../data/types";

export type PickedFile = Pick<File, "webkitRelativePath" | "size" | "text">;

/** How many lines are shown around those with a cost, and how many between two of them at most. */
const CONTEXT_LINES = 3;
const MAX_LINE_GAP = 20;
const MAX_SOURCE_BYTES = 16 << 20;

const namesIn = (path: string) => path.split(/[/\\]/).filter((name) => name !== "" && name !== ".");

/** How many names two paths have in common at their ends. */
function sharedEnding(one: string[], other: string[]): number {
  let count = 0;
  while (count < Math.min(one.length, other.length) && one.at(-1 - count) === other.at(-1 - count)) count++;
  return count;
}

/** The numbers of the lines to show, of a file with `length` lines in which those of `wanted` have a cost. */
export function linesAround(wanted: number[], length: number): number[] {
  const numbers = [];
  let shown = 0;
  for (const line of [...wanted].sort((a, b) => a - b)) {
    const isNear = shown > 0 && line - shown <= MAX_LINE_GAP;
    const first = isNear ? shown + 1 : Math.max(line - CONTEXT_LINES, 1);
    shown = Math.min(line + CONTEXT_LINES, length);
    for (let number = first; number <= shown; number++) numbers.push(number);
  }
  return numbers;
}

export class SourceFolder {
  private readonly byName = new Map<string, PickedFile[]>();

  constructor(files: Iterable<PickedFile> = []) {
    for (const file of files) {
      const name = namesIn(file.webkitRelativePath).at(-1) ?? "";
      if (!this.byName.has(name)) this.byName.set(name, []);
      this.byName.get(name)?.push(file);
    }
  }

  get isPicked(): boolean {
    return this.byName.size > 0;
  }

  /** The files that share the longest ending with a path of the recording. Of those, whole paths come before parts. */
  private candidates(path: string): PickedFile[] {
    const wanted = namesIn(path);
    const fit = (file: PickedFile) => {
      // The first name is the picked folder's own.
      const names = namesIn(file.webkitRelativePath);
      const shared = sharedEnding(names, wanted);
      return 2 * shared + Number(shared >= names.length - 1);
    };
    const files = this.byName.get(wanted.at(-1) ?? "") ?? [];
    const best = files.reduce((most, file) => Math.max(most, fit(file)), 0);
    return files.filter((file) => fit(file) === best);
  }

  /** The text around these lines of a file, or a note that says why there is none. */
  async excerpt(file: string, wanted: number[]): Promise<SourceText> {
    const without = (note: string) => ({ file, note, lines: [] });
    const found = this.candidates(file);
    if (found.length === 0) return without("not in the folder that you opened");
    if (found.length > 1) return without(`${found.length} files of the folder could be it; open a narrower one`);
    if (found[0].size > MAX_SOURCE_BYTES) return without("it is too large to show");
    const text = await found[0].text().catch(() => undefined);
    if (text === undefined) return without("it cannot be read; open the folder again");
    const from = found[0].webkitRelativePath;
    const texts = text.replace(/(\r\n|\r|\n)$/, "").split(/\r\n|\r|\n/);
    if (wanted.some((line) => line > texts.length))
      return without(`${from} is too short to be the file that was compiled`);
    return {
      file,
      from,
      note: "",
      lines: linesAround(wanted, texts.length).map((number) => [number, texts[number - 1]]),
    };
  }
}
