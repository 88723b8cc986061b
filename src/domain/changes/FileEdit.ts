// The stored form of a change to one file.
import * as Schema from "effect/Schema";
import type { ChangeKind } from "./ChangeResults.ts";

export const SYMLINK_MODE = 0o120000;
export const REGULAR_FILE_TYPE = 0o100000;

/** A regular file or a symlink. `undefined` in its place means that there is neither. */
export const FileVersion = Schema.Struct({
  /** `st_mode`, with all permission bits. */
  mode: Schema.Int,
  /** The id of its Git blob. Absent if the content is not stored. */
  objectId: Schema.optional(Schema.String.check(Schema.isPattern(/^[0-9a-f]{40}$/))),
  /** Distinguishes the versions of a file whose content is not stored. */
  statKey: Schema.optional(Schema.String),
});
export type FileVersion = typeof FileVersion.Type;

export const FileDelta = Schema.Struct({
  /** Absolute. */
  path: Schema.String,
  before: Schema.optional(FileVersion),
  after: Schema.optional(FileVersion),
});
export type FileDelta = typeof FileDelta.Type;

export const FileEdit = Schema.Struct({
  ...FileDelta.fields,
  /** False if someone else could have made it. */
  isAttributed: Schema.Boolean,
  isIgnored: Schema.Boolean,
  /** Milliseconds since the epoch. Orders the edits of several runs. */
  recordedAt: Schema.Finite,
});
export type FileEdit = typeof FileEdit.Type;

export const isSameVersion = (a: FileVersion | undefined, b: FileVersion | undefined): boolean =>
  a?.mode === b?.mode && a?.objectId === b?.objectId && a?.statKey === b?.statKey;

export const isStored = ({ before, after }: FileDelta): boolean =>
  [before, after].every((version) => version === undefined || version.objectId !== undefined);

export const listObjectIds = (deltas: ReadonlyArray<FileDelta>): Array<string> => [
  ...new Set(deltas.flatMap(({ before, after }) => [before?.objectId ?? [], after?.objectId ?? []].flat())),
];

export const toGitMode = (mode: number): string => {
  if (mode === SYMLINK_MODE) return "120000";
  return mode & 0o100 ? "100755" : "100644";
};

/** The net effect of one file's deltas, oldest first. */
export const getChangeKind = (deltas: ReadonlyArray<FileDelta>): ChangeKind => {
  if (deltas.at(-1)?.after === undefined) return "deleted";
  return deltas[0]?.before === undefined ? "added" : "modified";
};

/**
 * Joins each delta to the previous one of its file if nobody changed the file between them, and drops those that
 * cancel out. `join` supplies the other fields, or returns undefined to keep the two apart.
 */
export const joinDeltas = <A extends FileDelta>(
  deltas: Iterable<A>,
  join: (earlier: A, later: A) => A | undefined,
): Array<A> => {
  const deltasByPath = new Map<string, Array<A>>();
  for (const delta of deltas) {
    const fileDeltas = deltasByPath.get(delta.path) ?? [];
    deltasByPath.set(delta.path, fileDeltas);
    const earlier = fileDeltas.at(-1);
    const joined = earlier && isSameVersion(earlier.after, delta.before) ? join(earlier, delta) : undefined;
    if (joined) fileDeltas.pop();
    const next = joined ? { ...joined, before: earlier?.before, after: delta.after } : delta;
    if (!isSameVersion(next.before, next.after)) fileDeltas.push(next);
  }
  return [...deltasByPath.values()].flat();
};

/** Splits `deltas` so that each group has at most one for each key: every file's first, then every second, and so on. */
export const splitIntoRounds = <A>(deltas: ReadonlyArray<A>, getKey: (delta: A) => string): Array<Array<A>> => {
  const rounds: Array<Array<A>> = [];
  for (const fileDeltas of Map.groupBy(deltas, getKey).values()) {
    for (const [index, delta] of fileDeltas.entries()) (rounds[index] ??= []).push(delta);
  }
  return rounds;
};
