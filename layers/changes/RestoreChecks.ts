// The conditions under which an undo or an apply is refused.
import * as Effect from "effect/Effect";
import type { RestoreRequest } from "../../services/Changes.ts";
import { Git } from "../../services/Git.ts";
import { PathClaims } from "../../services/PathClaims.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import type { RestoreAction } from "../../src/domain/changes/ChangeResults.ts";
import { Refused } from "../../src/domain/Errors.ts";
import { checkParentAllows } from "../../src/domain/policy/Toolset.ts";
import type { Run } from "../../src/domain/Run.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { isSettled } from "../../src/shared/Status.ts";
import { findGitVersionProblem } from "../../src/shared/Version.ts";
import { lstatFile, toCheckpointFailed } from "../checkpoints/FileAccess.ts";
import type { SavedEdit } from "./SavedChanges.ts";

type Action = RestoreAction | "discard";

export const checkParent = Effect.fnUntraced(function* (action: Action, policy: RestoreRequest["policy"]) {
  if (policy === undefined) return;
  const { parent, settings } = policy;
  const reason = parent.mode === "build" ? "it has neither edit nor write" : `it is in ${parent.mode} mode`;
  // `exceedParent` widens what subagents may do, not what the parent may do itself.
  const decision = checkParentAllows(action, { writes: true, shell: false }, parent, {
    ...settings,
    exceedParent: false,
  });
  yield* Effect.mapError(
    Effect.fromResult(decision),
    () =>
      new Refused({
        problem: `The action "${action}" changes files, and the parent is read-only: ${reason}.`,
        fix: `Use the action "diff", or ask the user to run: ming ${action} <id>`,
      }),
  );
});

export const checkSettled = (action: Action, runs: ReadonlyArray<Run>): Effect.Effect<void, Refused> => {
  const run = runs.find((candidate) => !isSettled(candidate));
  if (run === undefined) return Effect.void;
  const fix = `Wait for it or cancel it, then ${action} again.`;
  return Effect.fail(new Refused({ problem: `Subagent ${run.subagentId} is still ${run.status}.`, fix }));
};

export const checkCheckoutExists = (edits: ReadonlyArray<SavedEdit>): Effect.Effect<void, Refused> => {
  const root = [...new Set(edits.map((edit) => edit.root))].find((path) => !lstatFile(path)?.isDirectory());
  if (root === undefined) return Effect.void;
  const fix = "Move it back, or save the diff and use git apply in its new location.";
  return Effect.fail(new Refused({ problem: `The checkout ${root} has been moved or deleted.`, fix }));
};

export const checkUnclaimed = Effect.fnUntraced(function* (paths: ReadonlyArray<string>) {
  const pathClaims = yield* PathClaims;
  for (const claim of yield* pathClaims.listClaims) {
    const path = claim.access === "write" ? paths.find(makePathMatcher(claim.paths)) : undefined;
    if (path === undefined) continue;
    const fix = "Wait until that has ended, or cancel it. No file was changed.";
    return yield* new Refused({ problem: `${path} is claimed by ${claim.holder}.`, fix });
  }
});

export const checkGitVersion = Effect.gen(function* () {
  const git = yield* Git;
  const { agentDir } = yield* RuntimePaths;
  const output = yield* Effect.mapError(git.runCommand(agentDir, ["version"]), toCheckpointFailed);
  const problem = findGitVersionProblem(output);
  if (problem !== undefined) return yield* new Refused({ problem, fix: "Update Git. The changes stay saved." });
});
