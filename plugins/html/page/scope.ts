// Whose rows are shown: the chosen input, or side of a comparison, and the chosen thread.

import type { Recording } from "./data/recording";
import type { Track } from "./data/track";
import { memo } from "./memo";
import type { State } from "./state";

export const ALL_INPUTS = "all";

/** What the user can choose among. The sides of a comparison stand in for its inputs. */
export function inputChoices({ data, inputIds }: Recording): string[] {
  return data.comparison && data.inputs.length === 1 ? data.comparison.names : inputIds;
}

export class Scope {
  /** An index into the choices. None for all of them. */
  readonly choice: number | undefined;
  readonly thread: number | undefined;

  constructor(
    private readonly recording: Recording,
    input: string,
    thread: string,
  ) {
    const choice = inputChoices(recording).indexOf(input);
    const usual = input === ALL_INPUTS ? null : recording.data.comparison?.usualSide;
    this.choice = choice >= 0 ? choice : (usual ?? undefined);
    const index = thread ? recording.threadIds.indexOf(thread) : -1;
    this.thread = index >= 0 ? index : undefined;
  }

  /** Whether a thread, or with none an input, is of the chosen input or side. */
  isOfChoice(input: number, thread: number | undefined): boolean {
    const { inputs, threads } = this.recording.data;
    if (this.choice === undefined) return true;
    if (inputs.length > 1) return input === this.choice;
    return thread === undefined || (threads[thread].side ?? this.choice) === this.choice;
  }

  hasThread(thread: number): boolean {
    const isChosen = this.thread === undefined || thread === this.thread;
    return isChosen && this.isOfChoice(this.recording.data.threads[thread].input, thread);
  }

  /** What belongs to a process is none of its threads'. */
  hasTrack(track: Track): boolean {
    return (this.thread === undefined || track.thread === this.thread) && this.isOfChoice(track.input, track.owner);
  }
}

const scopes = memo((recording: Recording, input: string, thread: string) => new Scope(recording, input, thread), 6);

export function scopeOf(recording: Recording, { input, thread }: Pick<State, "input" | "thread">): Scope {
  return scopes(recording, input, thread);
}
