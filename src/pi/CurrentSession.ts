import * as Context from "effect/Context";
import * as Effect from "effect/Effect";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import * as Stream from "effect/Stream";
import * as SubscriptionRef from "effect/SubscriptionRef";
import type { PiSession } from "./PiSession.ts";

/** The replaceable reference through which long-lived services reach Pi. */
export class CurrentSession extends Context.Service<
  CurrentSession,
  {
    /** The attached session. Waits while the runtime is detached. */
    readonly awaitSession: Effect.Effect<PiSession>;
    /** Runs `use` on the attached session. If that is detached first, interrupts `use` and reruns it on the next. */
    readonly retryOnReattach: <A>(use: (session: PiSession) => Effect.Effect<A>) => Effect.Effect<A>;
    /** Calls Pi once a session is attached. An exception, as from a full disk, is logged under `operation`. */
    readonly callPi: (operation: string, call: (session: PiSession) => void) => Effect.Effect<void>;
    readonly setSession: (session: Option.Option<PiSession>) => Effect.Effect<void>;
  }
>()("ming/pi/CurrentSession") {}

/** For streams that never end before their first element. */
const awaitFirst = <A>(stream: Stream.Stream<A>): Effect.Effect<A> =>
  Effect.flatMap(Stream.runHead(stream), Option.match({ onNone: () => Effect.interrupt, onSome: Effect.succeed }));

export const makeLayer = (initialSession: PiSession): Layer.Layer<CurrentSession> =>
  Layer.effect(
    CurrentSession,
    Effect.gen(function* () {
      const sessionRef = yield* SubscriptionRef.make(Option.some(initialSession));

      const retryOnReattach = <A>(use: (session: PiSession) => Effect.Effect<A>): Effect.Effect<A> =>
        SubscriptionRef.changes(sessionRef).pipe(
          Stream.changesWith((a, b) => Option.getOrUndefined(a) === Option.getOrUndefined(b)),
          Stream.switchMap((session) =>
            Option.isSome(session) ? Stream.fromEffect(use(session.value)) : Stream.empty,
          ),
          awaitFirst,
        );

      const awaitSession = Effect.flatMap(
        SubscriptionRef.get(sessionRef),
        Option.match({ onNone: () => retryOnReattach(Effect.succeed), onSome: Effect.succeed }),
      );

      return CurrentSession.of({
        awaitSession,
        retryOnReattach,
        callPi: (operation, call) =>
          awaitSession.pipe(
            Effect.flatMap((session) => Effect.try(() => call(session))),
            Effect.ignore({ log: "Warn", message: `${operation} failed` }),
          ),
        setSession: (session) => SubscriptionRef.set(sessionRef, session),
      });
    }),
  );
