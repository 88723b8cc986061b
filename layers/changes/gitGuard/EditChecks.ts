// Protects the uncommitted and the staged edits of other authors.
import { existsSync } from "node:fs";
import { relative, resolve } from "node:path";
import * as Effect from "effect/Effect";
import type { Pathspecs } from "../../../src/domain/git/GitArguments.ts";
import type { EditRisk } from "../../../src/domain/git/GitCommandRisk.ts";
import type { IndexRisk } from "../../../src/domain/git/GitHistoryRisk.ts";
import type { StatusEntry } from "../../../src/domain/git/GitStatus.ts";
import { formatList } from "../../../src/shared/Text.ts";
import { type GuardContext, type LocatedInvocation, makeRefusal, QUERY_OPTIONS } from "./GuardContext.ts";

const MAX_LISTED_FILES = 5;

export const UNDO_ADVICE = "Leave other people's edits in place. Take back a change of your own with the edit tool.";
const COMMIT_ADVICE = "Commit only your own files, by name: `git add <file> && git commit -m <message> -- <file>`.";

/** Pathspecs count only if the command's directory exists already. */
const getEffectivePaths = ({ directory }: LocatedInvocation, paths: Pathspecs): Pathspecs =>
  existsSync(directory) ? paths : undefined;

/** The status entries under `pathspecs`, with absolute paths. */
const listEntries = Effect.fnUntraced(function* (
  { git }: GuardContext,
  target: LocatedInvocation,
  pathspecs: Pathspecs,
) {
  const { directory, root } = target;
  const options = { ...QUERY_OPTIONS, pathspecs, untrackedFiles: "all" } as const;
  const { entries } = yield* git.getStatus(pathspecs === undefined ? root : directory, options);
  return entries.map((entry): StatusEntry => ({ ...entry, path: resolve(root, entry.path) }));
});

/** Lists the entries that hold another author's edit. Undefined if there is none. */
const formatForeignPaths = Effect.fnUntraced(function* (
  context: GuardContext,
  { root }: LocatedInvocation,
  entries: ReadonlyArray<StatusEntry>,
) {
  if (entries.length === 0) return undefined;
  const ownedPaths = yield* context.findOwnedPaths;
  const paths = new Set(entries.flatMap(({ path }) => (ownedPaths.has(path) ? [] : relative(root, path))));
  return paths.size === 0 ? undefined : formatList([...paths], MAX_LISTED_FILES);
});

export const checkEdits = Effect.fnUntraced(function* (
  context: GuardContext,
  target: LocatedInvocation,
  risk: EditRisk,
) {
  const { stagedPaths } = context.history;
  const isStaging = risk._tag === "Stage";
  const [action, fix] = isStaging ? ["stage", COMMIT_ADVICE] : ["discard", UNDO_ADVICE];
  const paths = getEffectivePaths(target, risk.paths);
  const namedPaths = new Set(risk.paths?.map((path) => resolve(target.directory, path)));
  /** Staging a file by name is deliberate, and loses nothing unless it replaces another author's staged version. */
  const isHarmless = (entry: StatusEntry): boolean =>
    isStaging &&
    namedPaths.has(entry.path) &&
    (stagedPaths.has(entry.path) || !(entry._tag === "Changed" && entry.hasStagedChange && entry.hasUnstagedChange));
  const affectedEntries = (yield* listEntries(context, target, paths)).filter(
    (entry) => risk.files !== (entry._tag === "Untracked" ? "tracked" : "untracked") && !isHarmless(entry),
  );
  const foreignPaths = yield* formatForeignPaths(context, target, affectedEntries);
  if (foreignPaths !== undefined)
    return yield* makeRefusal(target, `${action} edits that are not known to be yours alone, in ${foreignPaths}`, fix);
  // Other subagents may write between this check and the command.
  if (context.hasOtherWriters(target.root) && (paths === undefined || namedPaths.has(target.root)))
    return yield* makeRefusal(target, `${action} the edits of other subagents that are active in this checkout`, fix);
  if (isStaging) for (const path of namedPaths) stagedPaths.add(path);
});

export const checkIndex = Effect.fnUntraced(function* (
  context: GuardContext,
  target: LocatedInvocation,
  risk: IndexRisk,
) {
  const stagedEntries = (yield* listEntries(context, target, getEffectivePaths(target, risk.paths))).filter(
    (entry) =>
      (entry._tag === "Unmerged" || (entry._tag === "Changed" && entry.hasStagedChange)) &&
      !context.history.stagedPaths.has(entry.path),
  );
  const foreignPaths = yield* formatForeignPaths(context, target, stagedEntries);
  if (foreignPaths === undefined) return;
  return yield* makeRefusal(
    target,
    `${risk.action} changes that someone else has staged, in ${foreignPaths}`,
    risk.action === "commit" ? COMMIT_ADVICE : `Leave them staged. ${COMMIT_ADVICE}`,
  );
});
