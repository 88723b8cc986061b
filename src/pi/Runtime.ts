// The entry of the lazily loaded core. The module is evaluated once for each process, so it keeps no state.
import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Layer from "effect/Layer";
import * as ManagedRuntime from "effect/ManagedRuntime";
import * as Option from "effect/Option";
import * as Ref from "effect/Ref";
import * as Scope from "effect/Scope";
import * as App from "../../layers/App.ts";
import { RuntimePaths } from "../../services/RuntimePaths.ts";
import { Subagents } from "../../services/Subagents.ts";
import { WorkerPool } from "../../services/WorkerPool.ts";
import { type Attachment, makeAttachment } from "./Attachment.ts";
import { CurrentSession, makeLayer as makeCurrentSessionLayer } from "./CurrentSession.ts";
import { type ForegroundCalls, layer as foregroundCallsLayer } from "./ForegroundCalls.ts";
import { layer as parentSessionLayer } from "./ParentSession.ts";
import type { PiSession } from "./PiSession.ts";
import { layer as userInterfaceLayer } from "./UserInterface.ts";

/** The services of one conversation. They outlive an attachment. */
export interface ExtensionRuntime {
  /** Installs the hooks, the footer and the console in `session`, and removes those of the previous one. */
  readonly attach: (session: PiSession) => Promise<Attachment>;
  /** Subagents keep running. Their calls to Pi wait for the next `attach`. Later work loads everything again. */
  readonly detach: () => Promise<void>;
  /** Cancels every subagent, and reports their usage and final states to the last attached session. */
  readonly dispose: () => Promise<void>;
}

class Attachments extends Context.Service<
  Attachments,
  {
    readonly attach: (
      session: PiSession,
    ) => Effect.Effect<Attachment, never, App.Services | CurrentSession | ForegroundCalls>;
    readonly detach: Effect.Effect<void>;
  }
>()("ming/pi/Attachments") {}

/** Built last, so that the attachment is closed before any service. */
const attachmentsLayer = Layer.effect(
  Attachments,
  Effect.gen(function* () {
    const { awaitSession, setSession } = yield* CurrentSession;
    const subagents = yield* Subagents;
    const workerPool = yield* WorkerPool;
    const layerScope = yield* Effect.scope;
    const latest = yield* Ref.make({ session: yield* awaitSession, scope: yield* Scope.fork(layerScope) });
    const closeAttachment = Effect.flatMap(Ref.get(latest), ({ scope }) => Scope.close(scope, Exit.void));

    // Finalizers of the services call Pi, and must not wait for an attachment that will never come.
    yield* Effect.addFinalizer(() =>
      Effect.flatMap(Ref.get(latest), ({ session }) => setSession(Option.some(session))),
    );

    return Attachments.of({
      attach: Effect.fnUntraced(function* (session) {
        yield* closeAttachment;
        const scope = yield* Scope.fork(layerScope);
        yield* Ref.set(latest, { session, scope });
        yield* setSession(Option.some(session));
        return yield* Scope.provide(makeAttachment(session), scope);
      }),
      detach: Effect.all(
        [closeAttachment, setSession(Option.none()), workerPool.retireWorkers, subagents.invalidatePlans],
        { discard: true },
      ),
    });
  }),
);

export const makeRuntime = (initialSession: PiSession): ExtensionRuntime => {
  // Memoized, so that the front end and `Attachments` share one reference.
  const currentSessionLayer = makeCurrentSessionLayer(initialSession);
  const frontEndLayer = Layer.provide(Layer.merge(parentSessionLayer, userInterfaceLayer), currentSessionLayer);
  const runtime = ManagedRuntime.make(
    attachmentsLayer.pipe(
      Layer.provideMerge([App.layer(frontEndLayer), foregroundCallsLayer]),
      Layer.provideMerge([currentSessionLayer, Layer.succeed(RuntimePaths, initialSession.paths)]),
    ),
  );
  return {
    attach: (session) => runtime.runPromise(Attachments.use(({ attach }) => attach(session))),
    detach: () => runtime.runPromise(Attachments.use(({ detach }) => detach)),
    dispose: () => runtime.dispose(),
  };
};
