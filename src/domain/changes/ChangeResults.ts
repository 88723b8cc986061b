// The results of diff, undo and apply. Paths are relative to the subagent's directory, as in its receipt.
import * as Schema from "effect/Schema";
import { Strings } from "../Strings.ts";

export const ChangeKind = Schema.Literals(["added", "modified", "deleted"]);
export type ChangeKind = typeof ChangeKind.Type;

export const DiffFile = Schema.Struct({
  path: Schema.String,
  change: ChangeKind,
  linesAdded: Schema.Int,
  linesRemoved: Schema.Int,
  /** Why the patch names the file without its content. */
  omitted: Schema.optional(Schema.Literals(["ignored", "binary", "notStored"])),
  /** Whether its changes are in the checkout: false after an undo, and for a worktree's until they are applied. */
  isApplied: Schema.Boolean,
});
export type DiffFile = typeof DiffFile.Type;

export const ChangeDiff = Schema.Struct({
  subagentIds: Strings,
  files: Schema.Array(DiffFile),
  linesAdded: Schema.Int,
  linesRemoved: Schema.Int,
  /** A unified diff with paths relative to the checkout's root. Control characters are not escaped. */
  patch: Schema.String,
  /** Set if `patch` ends at a size limit. The other fields are complete. */
  isPatchTruncated: Schema.optional(Schema.Boolean),
});
export type ChangeDiff = typeof ChangeDiff.Type;

export const RestoreAction = Schema.Literals(["undo", "apply"]);
export type RestoreAction = typeof RestoreAction.Type;

export const RestoreResult = Schema.Struct({
  action: RestoreAction,
  subagentIds: Strings,
  /** What the action did to each file. Empty on a conflict. */
  files: Schema.Array(Schema.Struct({ path: Schema.String, change: ChangeKind })),
  /** If there is any, no file was changed. */
  conflicts: Strings,
  /** Files that were left as they are, because their content was not stored. */
  skipped: Strings,
  /** Set if the checkout is not on the branch that a worktree started from. */
  notes: Schema.optional(Strings),
});
export type RestoreResult = typeof RestoreResult.Type;
