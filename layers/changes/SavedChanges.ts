// The changes that are saved with a run, and which of them are in the checkout now.
import { join, relative, resolve } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import * as Schema from "effect/Schema";
import { FileEdit } from "../../src/domain/changes/FileEdit.ts";
import { SavedTurn } from "../../src/domain/changes/TurnReceipt.ts";
import { BadFile } from "../../src/domain/Errors.ts";
import type { Run } from "../../src/domain/Run.ts";
import { Strings } from "../../src/domain/Strings.ts";
import { mapInSlices } from "../../src/platform/TimeSlices.ts";
import { isInside } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";

/**
 * `superseded`: an undo found the edit already reverted, so there is nothing for `apply` to put back. `omitted`: an apply
 * left the checkout's file as it was, so there is nothing for `undo` to take out. `deferred`: it was already undone
 * when a later turn was undone, so `apply` first puts back only that later turn, which may replace it.
 */
export const EditStatus = Schema.Literals(["applied", "unapplied", "superseded", "omitted", "deferred"]);
export type EditStatus = typeof EditStatus.Type;

/** By `<turn>:<index>`. Holds only the edits that an undo or an apply has touched. */
const EditStatuses = Schema.Record(Schema.String, EditStatus);

/** The edits in a worktree that no turn recorded. */
export const UnrecordedEdits = Schema.Struct({
  root: Schema.String,
  cwd: Schema.String,
  edits: Schema.Array(FileEdit),
  /** The keys of the edits without stored content that these edits replace. */
  replacedKeys: Strings,
});
export type UnrecordedEdits = typeof UnrecordedEdits.Type;

export interface ChangeFiles {
  readonly directory: string;
  readonly objectDirectory: string;
  readonly statusFile: string;
  readonly unrecordedFile: string;
  readonly getTurnFile: (turnNumber: number) => string;
}

export const getChangeFiles = (runDirectory: string): ChangeFiles => {
  const directory = join(runDirectory, "changes");
  return {
    directory,
    objectDirectory: join(directory, "objects"),
    statusFile: join(directory, "status.json"),
    unrecordedFile: join(directory, "worktree.json"),
    getTurnFile: (turnNumber: number): string => join(directory, `turn-${turnNumber}.json`),
  };
};

export interface SavedEdit extends FileEdit {
  readonly subagentId: string;
  readonly key: string;
  readonly status: EditStatus;
  /** Where the subagent made it. For an edit in a worktree, `path`, `root` and `cwd` are those of the main checkout. */
  readonly originalPath: string;
  readonly originalCwd: string;
  readonly root: string;
  readonly cwd: string;
}

export interface SavedChanges {
  readonly run: Run;
  readonly edits: ReadonlyArray<SavedEdit>;
  readonly statuses: typeof EditStatuses.Type;
}

/** Undefined if `file` does not exist. */
export const readJsonFile = Effect.fnUntraced(function* <A>(file: string, schema: Schema.Codec<A, unknown>) {
  const fs = yield* FileSystem;
  return yield* fs.readFileString(file).pipe(
    Effect.flatMap(Schema.decodeUnknownEffect(Schema.fromJsonString(Schema.Unknown))),
    // Each step takes tens of milliseconds for a turn that changed 10,000 files.
    Effect.tap(Effect.yieldNow),
    Effect.flatMap(Schema.decodeUnknownEffect(schema)),
    Effect.tap(Effect.yieldNow),
    Effect.catchReason("PlatformError", "NotFound", () => Effect.undefined),
    Effect.mapError(
      ({ message }) =>
        new BadFile({
          file,
          problem: `The saved changes cannot be read: ${truncateLine(message, 200)}.`,
          fix: "Revert the files in the run's receipt by hand.",
        }),
    ),
  );
});

export const readSavedTurn = (
  runDirectory: string,
  turnNumber: number,
): Effect.Effect<SavedTurn | undefined, BadFile, FileSystem> =>
  readJsonFile(getChangeFiles(runDirectory).getTurnFile(turnNumber), SavedTurn);

export const readSavedChanges = Effect.fnUntraced(function* (
  run: Run,
): Effect.fn.Return<SavedChanges, BadFile, FileSystem> {
  const { subagentId, runDir, worktree } = run;
  const statuses = (yield* readJsonFile(getChangeFiles(runDir).statusFile, EditStatuses)) ?? {};

  const toSavedEdits = (
    name: number | "worktree",
    turn: Omit<SavedTurn, "receipt"> | undefined,
  ): Effect.Effect<Array<SavedEdit>> => {
    if (turn === undefined) return Effect.succeed([]);
    const isInWorktree = (path: string): boolean => worktree !== undefined && isInside(path, turn.root);
    const toTargetPath = (path: string): string =>
      worktree && isInWorktree(path) ? resolve(worktree.repo, relative(turn.root, path)) : path;
    const location = { subagentId, originalCwd: turn.cwd, root: toTargetPath(turn.root), cwd: toTargetPath(turn.cwd) };
    return mapInSlices(turn.edits.entries(), ([index, edit]): SavedEdit => {
      const key = `${name}:${index}`;
      const status = statuses[key] ?? (isInWorktree(edit.path) ? "unapplied" : "applied");
      return { ...edit, ...location, key, status, originalPath: edit.path, path: toTargetPath(edit.path) };
    });
  };

  const turnNumbers = Array.from({ length: run.turn }, (_, index) => index + 1);
  const turns = yield* Effect.forEach(turnNumbers, (turnNumber) => readSavedTurn(runDir, turnNumber));
  const unrecorded = worktree && (yield* readJsonFile(getChangeFiles(runDir).unrecordedFile, UnrecordedEdits));
  const replacedKeys = new Set(unrecorded?.replacedKeys);
  const turnEdits = yield* Effect.forEach(turns, (turn, index) => toSavedEdits(index + 1, turn));
  const keptEdits = turnEdits.flat().filter(({ key }) => !replacedKeys.has(key));
  return { run, statuses, edits: [...keptEdits, ...(yield* toSavedEdits("worktree", unrecorded))] };
});
