// A turn's use of its worktree. The model's first request overlaps the setup; its first tool call waits for it.
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Fiber from "effect/Fiber";
import * as Ref from "effect/Ref";
import { Worktrees } from "../../services/Worktrees.ts";
import { ABORT_TIMEOUT_MS } from "../../src/domain/config/Limits.ts";
import { Refused } from "../../src/domain/Errors.ts";
import type { Worktree } from "../../src/domain/Run.ts";
import type { SubagentConfig, SubagentContext } from "./SubagentContext.ts";

interface TurnSteps<E, R> {
  /** Runs when the files are complete, and before any tool call. */
  readonly beginTracking: Effect.Effect<void, never, R>;
  readonly sendPrompt: (instructions: ReadonlyArray<string>) => Effect.Effect<void, E, R>;
}

/** Returns when both the setup and the model's turn have ended. A failure of either interrupts the other. */
export const runInWorktree = Effect.fnUntraced(function* <E, R>(
  context: SubagentContext,
  worktree: Worktree,
  { beginTracking, sendPrompt }: TurnSteps<E, R>,
) {
  const worktrees = yield* Worktrees;
  const { subagentId, cwd, worktreeSetupHook } = context.config;
  const { instructions, completeSetup } = yield* worktrees.acquireWorktree(worktree, {
    subagentId,
    cwd,
    setupHook: worktreeSetupHook,
  });
  const setup = yield* Deferred.make<ReadonlyArray<string>, Refused>();
  yield* Ref.set(context.worktreeSetup, setup);
  yield* Effect.addFinalizer(() => Ref.set(context.worktreeSetup, undefined));
  const notReady = new Refused({ problem: `The worktree ${worktree.path} was not completed.`, fix: "Stop working." });
  const runSetup = completeSetup.pipe(
    Effect.tap(beginTracking),
    Effect.tap((notes) => Deferred.succeed(setup, notes)),
  );
  // A waiting tool call is refused only after the turn's abort has begun, so that the model makes no further request.
  yield* Effect.ensuring(
    Effect.all([runSetup, sendPrompt(instructions)], { concurrency: "unbounded" }),
    Deferred.fail(setup, notReady),
  );
});

/** Returns the notes of the current turn's setup, once that has succeeded. */
export const awaitWorktree = ({ worktreeSetup }: SubagentContext): Effect.Effect<ReadonlyArray<string>, Refused> =>
  Effect.flatMap(Ref.get(worktreeSetup), (setup) =>
    setup ? Deferred.await(setup) : new Refused({ problem: "No turn is running.", fix: "Stop working." }),
  );

/** The user's hooks can make a commit slow. Once the turn is interrupted, the commit has `ABORT_TIMEOUT_MS` left. */
const commitWorktree = Effect.fnUntraced(function* ({ profile, description }: SubagentConfig, worktree: Worktree) {
  const worktrees = yield* Worktrees;
  const commit = yield* Effect.forkChild(worktrees.commitWorktree(worktree, `${profile.role.name}: ${description}`));
  yield* Effect.exit(Effect.interruptible(Fiber.await(commit)));
  const commitError = "The turn was cancelled while Git's hooks were still running.";
  const uncommitted: Worktree = { ...worktree, changed: true, state: "notApplied", commitError };
  return yield* Fiber.join(commit).pipe(
    Effect.timeoutOrElse({ duration: ABORT_TIMEOUT_MS, orElse: () => Effect.as(Fiber.interrupt(commit), uncommitted) }),
  );
});

/** Commits the turn's work, unless the setup did not succeed. */
export const finalizeWorktree = Effect.fnUntraced(function* (context: SubagentContext) {
  const { worktree } = context.getState().run;
  const setup = yield* Effect.exit(awaitWorktree(context));
  if (worktree === undefined || Exit.isFailure(setup)) return { worktree, notes: [] };
  return { worktree: yield* commitWorktree(context.config, worktree), notes: setup.value };
});
