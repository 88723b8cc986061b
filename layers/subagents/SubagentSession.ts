// A subagent's worker session. It opens on demand and can be closed between turns; the next turn reopens it.
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import { FileSystem } from "effect/FileSystem";
import * as Scope from "effect/Scope";
import * as SynchronizedRef from "effect/SynchronizedRef";
import type { ParentSession } from "../../services/ParentSession.ts";
import type { PathClaims } from "../../services/PathClaims.ts";
import type { RateLimits } from "../../services/RateLimits.ts";
import { RunStore } from "../../services/RunStore.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { UserInterface } from "../../services/UserInterface.ts";
import { WorkerPool, type WorkerSession } from "../../services/WorkerPool.ts";
import { Worktrees } from "../../services/Worktrees.ts";
import { WorkerFailed } from "../../src/domain/Errors.ts";
import type { IsolationLevel } from "../../src/domain/policy/ExecutionProfile.ts";
import type { HistorySource } from "../../src/domain/WorkerProtocol.ts";
import { makeRequestAdmission } from "./RequestAdmission.ts";
import { makeSessionHandlers } from "./SessionHandlers.ts";
import { buildSessionSpec } from "./SessionSpecBuilder.ts";
import type { SubagentContext } from "./SubagentContext.ts";

export type Requirements =
  | FileSystem
  | ParentSession
  | PathClaims
  | RateLimits
  | RunStore
  | RuntimePaths
  | UserInterface
  | WorkerPool
  | Worktrees;

export interface SubagentSession {
  /** Returns the open session, or opens one. A close that is in progress finishes first. */
  readonly getOrOpen: Effect.Effect<WorkerSession, WorkerFailed, Requirements>;
  readonly getIfOpen: Effect.Effect<WorkerSession | undefined>;
  /** Replaces the open session by one in a worker of its own. An undefined `history` is the subagent's current one. */
  readonly moveToDedicatedWorker: (
    history: HistorySource | undefined,
  ) => Effect.Effect<WorkerSession, WorkerFailed, Requirements>;
  /** Returns without waiting, because a worker can take `ABORT_TIMEOUT_MS` to close a session. */
  readonly startClosing: Effect.Effect<void>;
}

interface OpenSession {
  readonly session: WorkerSession;
  readonly scope: Scope.Closeable;
}

interface SessionOverrides {
  readonly history?: HistorySource | undefined;
  readonly isolationLevel?: IsolationLevel;
}

const openWorkerSession = Effect.fnUntraced(function* (context: SubagentContext, overrides: SessionOverrides) {
  const fileSystem = yield* FileSystem;
  const paths = yield* RuntimePaths;
  const store = yield* RunStore;
  const userInterface = yield* UserInterface;
  const workerPool = yield* WorkerPool;
  const worktrees = yield* Worktrees;

  const { config } = context;
  const history = overrides.history ?? context.getState().history;
  const { transcript } = store.files(config.subagentId);
  const transcriptExists = Effect.orElseSucceed(fileSystem.exists(transcript), () => false);
  if (history === undefined || (history._tag === "Reopen" && !(yield* transcriptExists))) {
    return yield* new WorkerFailed({
      problem: `The transcript of subagentId ${config.subagentId} is missing or incomplete: ${transcript}. Start a new subagent.`,
    });
  }
  if (config.worktree) yield* worktrees.retainWorktree(config.worktree);
  yield* Effect.acquireRelease(context.dispatch({ _tag: "SessionOpened" }).pipe(Effect.asVoid), () =>
    context.dispatch({ _tag: "SessionClosed" }),
  );
  return yield* workerPool.openSession({
    spec: buildSessionSpec(config, {
      projectDirectory: paths.cwd,
      transcriptPath: transcript,
      history,
      hasUI: userInterface.isInteractive,
    }),
    isolationLevel: overrides.isolationLevel ?? config.profile.isolationLevel,
    handlers: { ...(yield* makeSessionHandlers(context)), admitRequest: yield* makeRequestAdmission(context) },
  });
});

/** Closing the scope closes the session. */
export const makeSubagentSession = Effect.fnUntraced(function* (
  context: SubagentContext,
): Effect.fn.Return<SubagentSession, never, Scope.Scope> {
  const ownerScope = yield* Effect.scope;
  const current = yield* SynchronizedRef.make<OpenSession | undefined>(undefined);

  /** With `session`, it closes only that one, which may have been replaced meanwhile. */
  const close = (session?: WorkerSession): Effect.Effect<void> =>
    SynchronizedRef.updateEffect(current, (open) =>
      open && (session === undefined || session === open.session)
        ? Effect.as(Scope.close(open.scope, Exit.void), undefined)
        : Effect.succeed(open),
    );
  const startClosing = (session?: WorkerSession): Effect.Effect<void> =>
    Effect.asVoid(Effect.forkIn(close(session), ownerScope, { startImmediately: true, uninterruptible: true }));

  const open = Effect.fnUntraced(function* (overrides: SessionOverrides) {
    const scope = yield* Scope.fork(ownerScope);
    const session = yield* openWorkerSession(context, overrides).pipe(
      Scope.provide(scope),
      Effect.interruptible,
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
    );
    yield* Effect.forkIn(Effect.andThen(session.awaitWorkerExit, startClosing(session)), scope);
    return { session, scope };
  });

  const getOrOpen = (overrides: SessionOverrides): SubagentSession["getOrOpen"] =>
    SynchronizedRef.modifyEffect(current, (existing) =>
      Effect.map(existing ? Effect.succeed(existing) : open(overrides), (entry) => [entry.session, entry] as const),
    ).pipe(Effect.uninterruptible);

  return {
    startClosing: startClosing(),
    getIfOpen: Effect.sync(() => SynchronizedRef.getUnsafe(current)?.session),
    getOrOpen: getOrOpen({}),
    moveToDedicatedWorker: (history) =>
      Effect.andThen(Effect.uninterruptible(close()), getOrOpen({ history, isolationLevel: "dedicated" })),
  };
});
