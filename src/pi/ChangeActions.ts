// Undo, apply and discard inside Pi, where the parent's mode and tools decide whether files may change.
import * as Effect from "effect/Effect";
import { Capabilities } from "../../services/Capabilities.ts";
import { Changes, type ChangeSelection } from "../../services/Changes.ts";
import { RunLookup } from "../../services/RunLookup.ts";
import { WorktreeWork } from "../../services/WorktreeWork.ts";
import type { RestoreAction } from "../domain/changes/ChangeResults.ts";
import type { Run } from "../domain/Run.ts";
import { CurrentSession } from "./CurrentSession.ts";

export type ChangeServices = Capabilities | Changes | CurrentSession | RunLookup | WorktreeWork;

/** Returns `runs` with the present state of their worktrees, and shows that on their cards. */
export const refreshWorktreeStates = Effect.fnUntraced(function* <R extends Run>(runs: ReadonlyArray<R>) {
  const { callPi } = yield* CurrentSession;
  const worktreeWork = yield* WorktreeWork;
  if (!runs.some(({ worktree }) => worktree?.changed)) return runs;
  const refreshedRuns = yield* worktreeWork.refreshRuns(runs);
  yield* callPi("recordWorktreeState", (session) => refreshedRuns.forEach(session.recordWorktreeState));
  return refreshedRuns;
});

const refreshCards = Effect.fnUntraced(
  function* ({ subagentIds }: { readonly subagentIds: ReadonlyArray<string> }) {
    const runLookup = yield* RunLookup;
    yield* refreshWorktreeStates(yield* Effect.forEach(subagentIds, runLookup.findRun));
  },
  (refresh) => Effect.ignore(refresh),
);

export const restoreChanges = Effect.fnUntraced(function* (action: RestoreAction, selection: ChangeSelection) {
  const capabilities = yield* Capabilities;
  const changes = yield* Changes;
  return yield* Effect.tap(changes[action]({ ...selection, policy: yield* capabilities.rules(false) }), refreshCards);
});

export const discardWorktree = Effect.fnUntraced(function* (selection: ChangeSelection) {
  const capabilities = yield* Capabilities;
  const { discard } = yield* WorktreeWork;
  return yield* Effect.tap(discard({ ...selection, policy: yield* capabilities.rules(false) }), refreshCards);
});
