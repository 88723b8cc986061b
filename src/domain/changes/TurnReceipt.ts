// Builds a turn's receipt from its edits.
import { relative, sep } from "node:path";
import * as Schema from "effect/Schema";
import { Receipt, type RefChange } from "../Run.ts";
import { FileEdit, getChangeKind, isStored } from "./FileEdit.ts";
import { formatFileName } from "./FileName.ts";

/** `changes/turn-<n>.json` in a run's directory. It is rewritten after each call, so it survives a crash. */
export const SavedTurn = Schema.Struct({
  /** The real paths of the checkout and of the subagent's directory. */
  root: Schema.String,
  cwd: Schema.String,
  edits: Schema.Array(FileEdit),
  receipt: Receipt,
});
export type SavedTurn = typeof SavedTurn.Type;

export interface LineCount {
  readonly linesAdded: number;
  readonly linesRemoved: number;
}

export const sumLineCounts = (counts: ReadonlyArray<LineCount>): LineCount => ({
  linesAdded: counts.reduce((sum, { linesAdded }) => sum + linesAdded, 0),
  linesRemoved: counts.reduce((sum, { linesRemoved }) => sum + linesRemoved, 0),
});

/** Both are normalized. `relative` is slow, and each save of a turn formats all its paths. */
export const formatRelativePath = (cwd: string, path: string): string =>
  formatFileName(path.startsWith(cwd + sep) ? path.slice(cwd.length + 1) : relative(cwd, path));

export const groupByPath = <A extends { readonly path: string }>(items: ReadonlyArray<A>): Array<[string, Array<A>]> =>
  [...Map.groupBy(items, ({ path }) => path)].sort(([a], [b]) => (a < b ? -1 : 1));

export interface TurnActivity extends Pick<Receipt, "failedCommands" | "blind"> {
  readonly cwd: string;
  readonly edits: ReadonlyArray<FileEdit>;
  readonly outOfScopePaths: ReadonlySet<string>;
  readonly refChanges: ReadonlyArray<RefChange>;
  readonly refusedCommands: NonNullable<Receipt["refusedCommands"]>;
  /** Absent until the lines have been counted. */
  readonly lineCount: LineCount | undefined;
}

export const buildReceipt = (activity: TurnActivity): Receipt => {
  const { cwd, edits, outOfScopePaths, refChanges, refusedCommands, failedCommands, blind, lineCount } = activity;
  const listFiles = (selected: ReadonlyArray<FileEdit>): Array<[string, Array<FileEdit>]> =>
    groupByPath(selected.map((edit) => ({ ...edit, path: formatRelativePath(cwd, edit.path) })));
  const listPaths = (selected: ReadonlyArray<FileEdit>): Array<string> => listFiles(selected).map(([path]) => path);
  const ownEdits = edits.filter(({ isAttributed }) => isAttributed);
  const optionalLists = {
    outOfScope: listPaths(ownEdits.filter(({ path }) => outOfScopePaths.has(path))),
    notStored: listPaths(ownEdits.filter((edit) => !isStored(edit))),
    refChanges,
    refusedCommands,
  };
  return {
    changed: listFiles(ownEdits).map(([path, fileEdits]) => ({ path, change: getChangeKind(fileEdits) })),
    unattributed: listPaths(edits.filter(({ isAttributed }) => !isAttributed)),
    failedCommands,
    ...(blind === undefined ? {} : { blind }),
    ...lineCount,
    ...Object.fromEntries(Object.entries(optionalLists).filter(([, list]) => list.length > 0)),
  };
};
