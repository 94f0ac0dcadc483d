// Searching. Functions are matched as `--focus` matches them, by the same code.

import type { Engine } from "./data/engine";
import type { Recording } from "./data/recording";
import { memo } from "./memo";

/** How many patterns' matches are remembered. */
const MAX_PATTERNS = 32;

export interface Matches {
  /** By function or by module. */
  flags: boolean[];
  /** What is wrong with the pattern. Nothing matches then. */
  problem: string;
}

function matchAll(engine: Engine, pattern: string, names: (string | undefined)[][]): Matches {
  // The last line of the message says it. Those before it repeat the pattern.
  const problem = engine.compile(pattern).split("\n").at(-1)?.replace("error: ", "") ?? "";
  const isMatch = (name: string | undefined) => name !== undefined && engine.isMatch(name);
  return { flags: names.map((forms) => forms.some(isMatch)), problem };
}

/** A pattern is tried on both the whole and the short name. */
export const matchFunctions = memo(({ data, engine }: Recording, pattern: string) => {
  const names = data.functions.map(({ name, short }) => [name, short]);
  return matchAll(engine, pattern, names);
}, MAX_PATTERNS);

export const matchModules = memo(({ data, engine }: Recording, pattern: string) => {
  const paths = data.modules.map(({ path }) => [path]);
  return matchAll(engine, pattern, paths);
}, MAX_PATTERNS);

/** The pattern of these names and no others. */
export function exactly(names: string[]): string {
  const escaped = [...new Set(names)].map((name) => name.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&"));
  return escaped.length === 1 ? `^${escaped[0]}$` : `^(?:${escaped.join("|")})$`;
}

/** The name that `exactly` made a pattern of, if it did. */
export function nameIn(pattern: string): string | undefined {
  const name = pattern.slice(1, -1).replace(/\\(.)/g, "$1");
  return exactly([name]) === pattern ? name : undefined;
}

/** The items that have a text in which the term stands, or which it matches as a pattern. Case does not matter. */
export function search<T>(engine: Engine, term: string, items: T[], textsOf: (item: T) => string[]): T[] {
  if (term === "") return items;
  const lower = term.toLowerCase();
  const isPattern = exactly([term]) !== `^${term}$` && engine.compile(`(?i)${term}`) === "";
  const isMatch = (text: string) => text.toLowerCase().includes(lower) || (isPattern && engine.isMatch(text));
  return items.filter((item) => textsOf(item).some(isMatch));
}
