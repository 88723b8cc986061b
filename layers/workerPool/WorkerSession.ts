// The parent's side of a session in a worker, and the draining of a worker that stops answering.
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Latch from "effect/Latch";
import * as Option from "effect/Option";
import type { RpcClientError } from "effect/rpc/RpcClientError";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import type { SessionHandlers, WorkerSession } from "../../services/WorkerPool.ts";
import { ABORT_TIMEOUT_MS } from "../../src/domain/config/Limits.ts";
import { WorkerFailed } from "../../src/domain/Errors.ts";
import type { Resumption, SessionSpec, TurnEvent } from "../../src/domain/WorkerProtocol.ts";
import type { WorkerEntry, WorkerRegistry } from "./WorkerRegistry.ts";

/** How long a draining worker has to show that its event loop is not blocked. */
const PING_TIMEOUT_MS = 1000;

/** The IPC protocol has no backpressure, so one full buffer would block every other response of the worker. */
export const STREAM_OPTIONS = { streamBufferSize: Infinity };

export const toWorkerFailed = (error: WorkerFailed | RpcClientError): WorkerFailed =>
  error._tag === "WorkerFailed" ? error : new WorkerFailed({ problem: error.reason.message, hasExited: true });

/** A failure counts as completion. */
const completesWithin = <A, E>(effect: Effect.Effect<A, E>, timeoutMs: number): Effect.Effect<boolean> =>
  Effect.exit(effect).pipe(Effect.timeoutOption(timeoutMs), Effect.map(Option.isSome));

const killIfDrained = (worker: WorkerEntry): Effect.Effect<void> =>
  Effect.suspend(() => (worker.assignment === "draining" && worker.runningTurnCount === 0 ? worker.kill : Effect.void));

/** If the worker still answers a ping, its other turns run to their end. */
const drainWorker = Effect.fnUntraced(function* (worker: WorkerEntry, { subagentId, piSessionId }: SessionSpec) {
  worker.assignment = "draining";
  yield* Effect.logWarning(`Draining a worker: subagentId ${subagentId} did not stop within ${ABORT_TIMEOUT_MS} ms.`);
  yield* worker.killCommands(piSessionId);
  yield* completesWithin(worker.client.Ping(), PING_TIMEOUT_MS).pipe(
    Effect.flatMap((isResponsive) => (isResponsive ? Effect.void : worker.kill)),
    Effect.forkIn(worker.scope, { startImmediately: true }),
  );
});

/** Sends nothing to the worker: the first turn carries `spec`, which saves a round trip. */
export const openWorkerSession = Effect.fnUntraced(function* (options: {
  readonly registry: WorkerRegistry;
  readonly worker: WorkerEntry;
  readonly spec: SessionSpec;
  readonly handlers: SessionHandlers;
}): Effect.fn.Return<WorkerSession, never, Scope.Scope> {
  const { registry, worker, spec, handlers } = options;
  const { client } = worker;
  const { subagentId } = spec;
  let state: "unopened" | "open" | "unresponsive" = "unopened";
  let steeringMessages: Array<string> = [];
  // The worker would drop a steering message that arrived before the first turn.
  const firstTurnLatch = yield* Latch.make();

  const awaitOrDrain = Effect.fnUntraced(function* <A, E>(call: Effect.Effect<A, E>) {
    if (yield* completesWithin(call, ABORT_TIMEOUT_MS)) return;
    state = "unresponsive";
    yield* drainWorker(worker, spec);
  });

  worker.sessions.set(subagentId, handlers);
  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      yield* firstTurnLatch.open;
      if (state === "open") yield* awaitOrDrain(client.CloseSession({ subagentId }));
      // The subagent's next session may have opened in this worker meanwhile.
      if (worker.sessions.get(subagentId) === handlers) worker.sessions.delete(subagentId);
      yield* killIfDrained(worker);
    }),
  );

  const countRunningTurn = Effect.acquireRelease(
    Effect.sync(() => worker.runningTurnCount++),
    () =>
      Effect.suspend(() => {
        worker.runningTurnCount--;
        return killIfDrained(worker);
      }),
  );

  const startTurn = Effect.fnUntraced(function* (
    prompt: string,
    onEvent: (event: TurnEvent) => Effect.Effect<void>,
    resumption: Resumption | undefined,
  ) {
    steeringMessages = [];
    yield* registry.acquireLease(worker);
    yield* countRunningTurn;
    const request = { subagentId, prompt, resumption, spec: state === "unopened" ? spec : undefined };
    if (state === "unopened") state = "open";
    const events = yield* client.RunTurn(request, { ...STREAM_OPTIONS, asQueue: true });
    yield* firstTurnLatch.open;
    // A fiber of the scope, so that events are still delivered after the caller is interrupted.
    return yield* Effect.forkScoped(Stream.runForEach(Stream.fromQueue(events), onEvent));
  });

  return {
    runTurn: (prompt, onEvent, resumption) =>
      Effect.acquireUseRelease(startTurn(prompt, onEvent, resumption), Fiber.join, (turnFiber) =>
        turnFiber.pollUnsafe()
          ? Effect.void
          : awaitOrDrain(Effect.andThen(Effect.exit(client.AbortTurn({ subagentId })), Fiber.await(turnFiber))),
      ).pipe(
        Effect.mapError(toWorkerFailed),
        // Closing the client of an exited worker interrupts its calls. That is a failure, not the caller's cancellation.
        Effect.catchCauseIf(Cause.hasInterruptsOnly, () =>
          Effect.flatMap(worker.awaitExit, ({ problem }) => new WorkerFailed({ problem, hasExited: true })),
        ),
        Effect.scoped,
      ),
    steer: Effect.fnUntraced(function* (text) {
      yield* firstTurnLatch.await;
      const isAccepted = yield* Effect.orElseSucceed(client.SteerTurn({ subagentId, text }), () => false);
      if (isAccepted) steeringMessages.push(text);
      return isAccepted;
    }),
    listSteeringMessages: () => steeringMessages,
    wrapUp: (limit) => Effect.ignore(client.WrapUpTurn({ subagentId, limit }), { log: "Warn" }),
    watch: Stream.ignore(client.WatchSession({ subagentId }, STREAM_OPTIONS)),
    awaitWorkerExit: Effect.asVoid(worker.awaitExit),
  };
});
