// Refuses Git commands that would lose the work of other authors, in whichever repository they reach.
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import * as Effect from "effect/Effect";
import { Refused } from "../../src/domain/Errors.ts";
import { parseArguments } from "../../src/domain/git/GitArguments.ts";
import { findRisks, type GitCommandRisk, makeDiscardRisk } from "../../src/domain/git/GitCommandRisk.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import type { GitInvocation, Word } from "../../src/domain/git/GitInvocation.ts";
import { findCheckoutRoot, getCommonDirectory, getGitDirectory } from "../../src/platform/GitRepository.ts";
import { makePathMatcher } from "../../src/shared/PathMatcher.ts";
import { expandPath, isInside, resolveRealPath, statPath } from "../../src/shared/Paths.ts";
import { resolveGitInvocations } from "./gitGuard/Aliases.ts";
import { checkEdits, checkIndex, UNDO_ADVICE } from "./gitGuard/EditChecks.ts";
import {
  type GuardContext,
  isDuringOwnCommand,
  type LocatedInvocation,
  makeRefusal,
  QUERY_OPTIONS,
} from "./gitGuard/GuardContext.ts";
import { checkOperation, checkRef, checkRewrite, getCurrentBranch, REPORT_ADVICE } from "./gitGuard/HistoryChecks.ts";

/** Each risk costs a few Git processes. */
const MAX_RISK_COUNT = 128;
const IN_SHARED_CHECKOUT = "in a checkout that you share with others";

/** `private` is a checkout that holds only the writer's work, but whose repository is the user's. */
interface Target extends LocatedInvocation {
  readonly ownership: "shared" | "private";
}

/** Refuses a change of branch. Otherwise returns the command's remaining risks. */
const checkSwitch = Effect.fnUntraced(function* (
  context: GuardContext,
  target: Target,
  { to, mayBePath, isForced }: Extract<GitCommandRisk, { _tag: "Switch" }>,
): Effect.fn.Return<Array<GitCommandRisk>, GitFailed | Refused> {
  const { worktree } = context.writer;
  const ownBranch = target.root === worktree?.path ? worktree.branch : undefined;
  if (target.ownership === "private" && ownBranch === undefined && target.invocation.subcommand !== "symbolic-ref")
    return [];
  if (to !== undefined) {
    if (to === "HEAD" || to === (ownBranch ?? (yield* getCurrentBranch(context, target.root))))
      return [{ _tag: "Operation" }, ...(isForced ? [makeDiscardRisk(undefined)] : [])];
    const isQuerySuccessful = (...args: Array<string>): Effect.Effect<boolean> =>
      Effect.isSuccess(context.git.runCommand(target.directory, args, QUERY_OPTIONS));
    const isPath =
      mayBePath &&
      !(yield* isQuerySuccessful("rev-parse", "--verify", "--quiet", `${to}^{commit}`)) &&
      (yield* isQuerySuccessful("ls-files", "--error-unmatch", "--", to));
    if (isPath) return [makeDiscardRisk([to])];
  }
  return yield* makeRefusal(
    target,
    ownBranch === undefined
      ? `switch branch ${IN_SHARED_CHECKOUT}`
      : `leave ${ownBranch}, where your work is collected`,
    "Stay on this branch. Read other versions with `git show <commit>:<file>`.",
  );
});

const checkWorktreeRemoval = (context: GuardContext, target: Target, path: Word): Effect.Effect<void, Refused> => {
  const stats = path === undefined ? undefined : statPath(expandPath(path, target.directory));
  if (path !== undefined && (stats === undefined || isDuringOwnCommand(context, stats.birthtimeMs))) return Effect.void;
  const consequence = "delete a worktree that is not known to be yours, with its ignored files";
  return Effect.fail(makeRefusal(target, consequence, "Remove only a worktree that you added, by its literal path."));
};

/** A worktree that the writer added can have one of the user's branches checked out. */
const isOnForeignBranch = Effect.fnUntraced(function* (context: GuardContext, target: Target) {
  if (target.root === context.writer.worktree?.path) return false;
  const branch = yield* getCurrentBranch(context, target.root);
  const changes = yield* context.listRefChanges;
  return branch !== "" && !changes.some(({ ref, oldCommit }) => ref === branch && oldCommit === undefined);
});

const checkRisks = Effect.fnUntraced(function* (
  context: GuardContext,
  target: Target,
  risks: ReadonlyArray<GitCommandRisk>,
): Effect.fn.Return<void, GitFailed | Refused> {
  const isShared = target.ownership === "shared";
  for (const risk of risks) {
    switch (risk._tag) {
      case "Stash":
        return yield* isShared
          ? makeRefusal(
              target,
              `hide edits or change the stash ${IN_SHARED_CHECKOUT}`,
              `Read the committed version with \`git show HEAD:<file>\`. ${UNDO_ADVICE}`,
            )
          : makeRefusal(
              target,
              "change the stash, which this worktree shares with the user's checkout",
              "Set work aside in a commit.",
            );
      case "Purge":
        return yield* makeRefusal(target, "delete history that others may need", REPORT_ADVICE);
      case "Destructive":
        if (risk.isGlobal) return yield* makeRefusal(target, risk.consequence, risk.alternative);
        if (isShared) return yield* makeRefusal(target, `${risk.consequence} ${IN_SHARED_CHECKOUT}`, risk.alternative);
        break;
      case "RemoveWorktree":
        yield* checkWorktreeRemoval(context, target, risk.path);
        break;
      case "Switch":
        yield* checkRisks(context, target, yield* checkSwitch(context, target, risk));
        break;
      case "Ref":
        yield* checkRef(context, target, risk);
        break;
      case "Rewrite":
        if (isShared && (yield* checkRewrite(context, target, risk.base)))
          yield* checkRisks(context, target, risk.impliedRisks ?? []);
        if (!isShared && (yield* isOnForeignBranch(context, target))) yield* checkRewrite(context, target, risk.base);
        break;
      case "Operation":
        if (isShared) yield* checkOperation(context, target);
        break;
      case "Index":
        if (isShared) yield* checkIndex(context, target, risk);
        break;
      case "Discard":
      case "Stage":
        if (isShared) yield* checkEdits(context, target, risk);
    }
  }
});

const isRemoteRisk = (risk: GitCommandRisk): boolean => risk._tag === "Ref" && risk.isRemote === true;

const checkInvocation = Effect.fnUntraced(function* (
  context: GuardContext,
  invocation: GitInvocation,
  risks: ReadonlyArray<GitCommandRisk>,
) {
  if (invocation.directory === undefined) {
    return yield* new Refused({
      problem: `The command was not run: \`git ${invocation.subcommand}\` can lose other people's work, and its directory cannot be determined.`,
      fix: "Name the directory with a literal path, as in `git -C <path> …` or `cd <path> && git …`.",
    });
  }
  const directory = resolveRealPath(invocation.directory);
  const root = findCheckoutRoot(directory);
  if (root === undefined) return;
  const location = { invocation, directory, root };
  const { worktree } = context.writer;
  const isInWorktree = worktree !== undefined && isInside(root, worktree.path);
  if (worktree && !isInWorktree && isInside(getCommonDirectory(root), getCommonDirectory(worktree.repo)))
    return yield* makeRefusal(location, `change ${root}, which is not your worktree`, `Work only in ${worktree.path}.`);

  const isOwnCheckout = isInWorktree || isDuringOwnCommand(context, statPath(root)?.birthtimeMs ?? 0);
  const isLinkedWorktree = getGitDirectory(root) !== getCommonDirectory(root);
  // A clone of its own, or a submodule of its worktree, has its own branches and stash.
  const applicableRisks = isOwnCheckout && !isLinkedWorktree ? risks.filter(isRemoteRisk) : risks;
  yield* checkRisks(context, { ...location, ownership: isOwnCheckout ? "private" : "shared" }, applicableRisks);
});

/** The directory of a repository that `git init` or `git clone` would create. */
const findNewRepository = ({ directory, subcommand, args }: GitInvocation): Array<string> => {
  if (directory === undefined || (subcommand !== "init" && subcommand !== "clone")) return [];
  const { operands } = parseArguments(subcommand, args);
  if (operands.includes(undefined)) return [];
  const [first = ".", second] = operands;
  const path = resolve(directory, subcommand === "init" ? first : (second ?? basename(first, ".git")));
  return existsSync(path) ? [] : [path];
};

export const checkGitCommands = Effect.fnUntraced(function* (command: string, context: GuardContext) {
  const invocations = yield* resolveGitInvocations(context, command);
  const isInNewRepository = makePathMatcher(invocations?.flatMap(findNewRepository) ?? []);
  const checks = invocations
    ?.filter(({ directory }) => directory === undefined || !isInNewRepository(directory))
    .map((invocation) => ({ invocation, risks: findRisks(invocation) }))
    .filter(({ risks }) => risks.length > 0);
  if (checks === undefined || checks.flatMap(({ risks }) => risks).length > MAX_RISK_COUNT) {
    return yield* new Refused({
      problem: "The command was not run: it is too complex to check for Git commands that lose other people's edits.",
      fix: "Split it into simpler commands.",
    });
  }
  const findOwnedPaths = yield* Effect.cached(context.findOwnedPaths);
  // A refused command stages nothing, so its paths are recorded only at the end.
  const history = { ...context.history, stagedPaths: new Set(context.history.stagedPaths) };
  for (const { invocation, risks } of checks) {
    yield* Effect.catchTag(
      checkInvocation({ ...context, history, findOwnedPaths }, invocation, risks),
      "GitFailed",
      ({ problem }) =>
        new Refused({
          problem: `The command was not run: the authors of the edits that \`git ${invocation.subcommand}\` would affect could not be determined (${problem}).`,
          fix: "Name files that are in the checkout, or use `edit` and `write`.",
        }),
    );
  }
  for (const path of history.stagedPaths) context.history.stagedPaths.add(path);
});
