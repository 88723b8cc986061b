// Decides which tool call made a change.
import type { FileDelta } from "./FileEdit.ts";

/** A change between two checkpoints. The bounds on its time come from `ctime`, in milliseconds since the epoch. */
export interface ObservedChange extends FileDelta {
  readonly earliestTime: number;
  readonly latestTime: number;
  /** For a deletion, when its directory last changed: the time of the deletion, unless another entry changed later. */
  readonly directoryTime?: number | undefined;
}

export interface CallWindow {
  /** Equal for the calls of one writer. */
  readonly author: unknown;
  /** The files of an `edit`, a `write` or an undo. Absent for a command, which names none. */
  readonly paths?: ReadonlySet<string> | undefined;
  /** Whether a command could have made `change`, given its sandbox and its directory. */
  readonly mayCause: (change: FileDelta) => boolean;
  readonly startedAt: number;
  /** `Infinity` while it runs. */
  readonly endedAt: number;
}

export interface Attribution<Call> {
  /** The calls that may have made the change. */
  readonly calls: ReadonlyArray<Call>;
  /** Whether they have one author, and nothing suggests the user. */
  readonly isAttributed: boolean;
}

const overlapsInTime = (call: CallWindow, change: ObservedChange): boolean =>
  change.latestTime >= call.startedAt && change.earliestTime <= call.endedAt;

const attributeTo = <Call extends CallWindow>(calls: ReadonlyArray<Call>): Attribution<Call> => ({
  calls,
  isAttributed: calls.every(({ author }) => author === calls[0]?.author),
});

/** `calls` are those that ran between the two checkpoints. */
export const attributeChange = <Call extends CallWindow>(
  change: ObservedChange,
  calls: ReadonlyArray<Call>,
): Attribution<Call> => {
  const commands = calls.filter(({ paths }) => paths === undefined);
  const writes = calls.filter(({ paths }) => paths?.has(change.path));
  const changeTime = change.directoryTime ?? change.earliestTime;
  if (writes.some((call) => call.endedAt >= changeTime)) return attributeTo(writes);
  const candidates = commands.filter((call) => overlapsInTime(call, change) && call.mayCause(change));
  // File times and sandboxes are not proof, so a change that they rule out is still listed, as unattributed.
  if (candidates.length === 0) return { calls: commands, isAttributed: false };
  if (commands.every(({ endedAt }) => endedAt < (change.directoryTime ?? -Infinity)))
    return { calls: candidates, isAttributed: false };
  return attributeTo([...candidates, ...writes]);
};
