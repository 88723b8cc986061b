// Converts the tasks of a `multi_task` call to claims, and finds the changes outside them.
import { resolve } from "node:path";
import * as Effect from "effect/Effect";
import { FileSystem } from "effect/FileSystem";
import type { Batch, Task } from "../../src/domain/Batch.ts";
import type { Claim } from "../../src/domain/Claim.ts";
import { Refused } from "../../src/domain/Errors.ts";
import type { ClaimedTask } from "../../src/domain/tools/ToolSchemas.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { expandPath, isInside, resolveRealPath } from "../../src/shared/Paths.ts";
import { truncateLine } from "../../src/shared/Text.ts";

const MAX_PATHS = 256;

export const formatTaskName = ({ id }: Pick<ClaimedTask, "id">): string => `task "${truncateLine(id, 80)}"`;

/** Fails with a sentence that says what is wrong with `input`. */
const resolveClaimedPath = Effect.fnUntraced(function* (input: string, project: string) {
  const fileSystem = yield* FileSystem;
  const pathExists = (path: string): Effect.Effect<boolean> =>
    Effect.orElseSucceed(fileSystem.exists(path), () => false);
  const quotedInput = `"${truncateLine(input, 200)}"`;

  if (!/\S/.test(input) || input.includes("\0")) return yield* Effect.fail(`${quotedInput} is not a path.`);
  // Models copy the `@` of a file mention, but a directory name can start with one too.
  const isMention = input.startsWith("@") && !(yield* pathExists(resolve(project, input.split("/")[0] ?? "")));
  const path = yield* Effect.try({
    try: () => resolveRealPath(expandPath(isMention ? input.slice(1) : input, project)),
    catch: () => `${quotedInput} is not a path.`,
  });
  if (input.includes("*") && !(yield* pathExists(path))) return yield* Effect.fail(`${quotedInput} is a pattern.`);
  if (!isInside(path, project)) return yield* Effect.fail(`${quotedInput} is outside the project.`);
  return path;
});

export const resolveTaskClaim = Effect.fnUntraced(function* (
  task: ClaimedTask,
  { batchId, cwd }: { readonly batchId: string; readonly cwd: string },
): Effect.fn.Return<Claim, Refused, FileSystem> {
  const refusePaths = (problem: string): Refused =>
    new Refused({
      problem: `In ${formatTaskName(task)}, field paths: ${problem}`,
      fix: `Name files or directories inside ${cwd}.`,
    });
  if (task.paths.length === 0 || task.paths.length > MAX_PATHS) {
    return yield* refusePaths(`expected 1 to ${MAX_PATHS} paths, received ${task.paths.length}.`);
  }
  const project = resolveRealPath(cwd);
  const paths = yield* Effect.forEach(task.paths, (path) =>
    Effect.mapError(resolveClaimedPath(path, project), refusePaths),
  );
  return {
    holder: `${formatTaskName(task)} of batch ${batchId}`,
    access: task.kind === "research" ? "read" : "write",
    paths: [...new Set(paths)],
  };
});

/** Moves the unattributed changes outside every write claim from the tasks' receipts to `unclaimedChanges`. */
export const separateUnclaimedChanges = (batch: Batch, claims: ReadonlyArray<Claim>, cwd: string): Batch => {
  const project = resolveRealPath(cwd);
  const isInClaim = makePathMatcher(claims.flatMap(({ access, paths }) => (access === "write" ? paths : [])));
  const isClaimed = (path: string): boolean => isInClaim(resolve(project, path));

  const removeUnclaimed = (task: Task): Task => {
    if (task.result?.receipt === undefined) return task;
    const { receipt } = task.result;
    const unattributed = receipt.unattributed.filter(isClaimed);
    return { ...task, result: { ...task.result, receipt: { ...receipt, unattributed } } };
  };
  const unclaimedPaths = batch.tasks
    .flatMap(({ result }) => result?.receipt ?? [])
    .flatMap(({ unattributed }) => unattributed)
    .filter((path) => !isClaimed(path));
  return {
    ...batch,
    tasks: batch.tasks.map(removeUnclaimed),
    unclaimedChanges: [...new Set(unclaimedPaths)].toSorted(),
  };
};
