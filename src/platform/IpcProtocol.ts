// Carries effect/rpc in both directions over Node's IPC channel: a private pipe with no limit on message size.
// There is no heartbeat and no reconnect, so a busy process is never reported as disconnected.
import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import type * as Rpc from "effect/rpc/Rpc";
import * as RpcClient from "effect/rpc/RpcClient";
import { RpcClientDefect, RpcClientError } from "effect/rpc/RpcClientError";
import type * as RpcGroup from "effect/rpc/RpcGroup";
import type { FromClientEncoded, FromServerEncoded } from "effect/rpc/RpcMessage";
import * as RpcSerialization from "effect/rpc/RpcSerialization";
import * as RpcServer from "effect/rpc/RpcServer";
import type * as Scope from "effect/Scope";

/** A child process, or `process` inside one. */
export interface Peer {
  send?(message: object, callback: (error: Error | null) => void): boolean;
  on(event: "message", listener: (message: unknown) => void): unknown;
}

/** One end of a channel. It supports one client and one server, and buffers messages until they exist. */
export interface Connection {
  readonly makeClient: <Rpcs extends Rpc.Any>(
    group: RpcGroup.RpcGroup<Rpcs>,
  ) => Effect.Effect<RpcClient.RpcClient<Rpcs, RpcClientError>, never, Scope.Scope | Rpc.MiddlewareClient<Rpcs>>;
  /** Forks a server into the scope. A defect in a handler fails only its own request. */
  readonly startServer: <Rpcs extends Rpc.Any>(
    group: RpcGroup.RpcGroup<Rpcs>,
  ) => Effect.Effect<void, never, Scope.Scope | Rpc.ToHandler<Rpcs> | Rpc.Middleware<Rpcs> | Rpc.ServicesServer<Rpcs>>;
}

type Envelope = { readonly request: FromClientEncoded } | { readonly response: FromServerEncoded };

const PEER_ID = 0;
const CAPABILITIES = { supportsAck: false, supportsTransferables: false, codecFor: RpcSerialization.json.codecFor };

const consumeQueue = <A>(queue: Queue.Dequeue<A>, handleItem: (item: A) => Effect.Effect<void>): Effect.Effect<never> =>
  Effect.forever(Effect.flatMap(Queue.take(queue), handleItem), { disableYield: true });

/**
 * Once `awaitDisconnect` yields a reason, running handlers are interrupted, and pending and later calls fail with an
 * `RpcClientError` whose `reason.message` is that reason.
 */
export const connect = Effect.fnUntraced(function* (
  peer: Peer,
  awaitDisconnect: Effect.Effect<string>,
): Effect.fn.Return<Connection, never, Scope.Scope> {
  const requests = yield* Queue.unbounded<FromClientEncoded>();
  const responses = yield* Queue.unbounded<FromServerEncoded>();
  const disconnects = yield* Queue.unbounded<number>();
  let disconnectError: RpcClientError | undefined;

  peer.on("message", (message) => {
    // An extension in the peer can write to the channel too; its messages have neither key.
    for (const envelope of [message].flat().map((item) => Object(item) as Envelope)) {
      if ("request" in envelope) Queue.offerUnsafe(requests, envelope.request);
      else if ("response" in envelope) Queue.offerUnsafe(responses, envelope.response);
    }
  });

  // The envelopes of one tick share a write. A write fails only if the peer is exiting, which `awaitDisconnect` reports.
  const outbox: Array<Envelope> = [];
  const flushOutbox = (): void => void peer.send?.(outbox.splice(0), () => {});
  const sendEnvelope = (envelope: Envelope): Effect.Effect<void> =>
    Effect.sync(() => {
      if (outbox.push(envelope) === 1) process.nextTick(flushOutbox);
    });

  yield* awaitDisconnect.pipe(
    Effect.map((message) => {
      disconnectError = new RpcClientError({ reason: new RpcClientDefect({ message, cause: undefined }) });
      Queue.offerUnsafe(responses, { _tag: "ClientProtocolError", error: disconnectError });
      Queue.offerUnsafe(disconnects, PEER_ID);
    }),
    Effect.forkScoped,
  );

  const clientProtocol = RpcClient.Protocol.of({
    ...CAPABILITIES,
    run: (_clientId, handleResponse) => consumeQueue(responses, handleResponse),
    send: (_clientId, request) =>
      Effect.suspend(() =>
        disconnectError && request._tag === "Request" ? Effect.fail(disconnectError) : sendEnvelope({ request }),
      ),
  });
  const serverProtocol = RpcServer.Protocol.of({
    ...CAPABILITIES,
    run: (handleRequest) => consumeQueue(requests, (request) => handleRequest(PEER_ID, request)),
    send: (_clientId, response) => sendEnvelope({ response }),
    end: () => Effect.void,
    disconnects,
    clientIds: Effect.succeed(new Set([PEER_ID])),
    initialMessage: Effect.succeedNone,
    supportsSpanPropagation: false,
    supportsNotifications: false,
  });

  return {
    makeClient: (group) =>
      RpcClient.make(group, { disableTracing: true }).pipe(Effect.provideService(RpcClient.Protocol, clientProtocol)),
    startServer: (group) =>
      RpcServer.make(group, { disableTracing: true, disableFatalDefects: true }).pipe(
        Effect.provideService(RpcServer.Protocol, serverProtocol),
        Effect.forkScoped,
        Effect.asVoid,
      ),
  };
});
