// Both ends of a control channel: a Unix socket or a named pipe that carries one JSON value on each line.
import { lstat, mkdir, readdir, rm, rmdir } from "node:fs/promises";
import { createConnection, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import * as Deferred from "effect/Deferred";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import * as Schema from "effect/Schema";
import type * as Scope from "effect/Scope";
import { getErrorCode, getErrorMessage } from "../domain/Errors.ts";
import { CHANNEL_ID_PATTERN, type ControlAddress, getHostPrefix } from "./ControlAddress.ts";
import { connect, type Connection, type Peer } from "./IpcProtocol.ts";

export class SocketFailed extends Schema.TaggedError<SocketFailed>()("SocketFailed", {
  message: Schema.String,
  code: Schema.optional(Schema.String),
}) {}

const toSocketFailed = (cause: unknown): SocketFailed =>
  new SocketFailed({
    message: getErrorMessage(cause),
    code: getErrorCode(cause),
  });

const tryOperation = <A>(operation: () => Promise<A>): Effect.Effect<A, SocketFailed> =>
  Effect.tryPromise({ try: operation, catch: toSocketFailed });

/** The client checks too, so that it sends nothing to another user's socket. */
const checkPrivateDirectory = Effect.fnUntraced(function* (directory: string) {
  const stats = yield* tryOperation(() => lstat(directory));
  if (stats.isDirectory() && stats.uid === process.geteuid?.() && (stats.mode & 0o077) === 0) return;
  return yield* new SocketFailed({ message: `${directory} is not a directory of this user with mode 0700` });
});

/** A line that is not JSON closes the socket. `readline` is not used, because it also splits at U+2028. */
const toPeer = (socket: Socket): Peer => ({
  send: (message) => socket.write(`${JSON.stringify(message)}\n`),
  on: (_event, listener) => {
    let partialLine = "";
    socket.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? "";
      try {
        for (const line of lines) listener(JSON.parse(line));
      } catch {
        socket.destroy();
      }
    });
  },
});

const attachSocket = Effect.fnUntraced(function* (socket: Socket) {
  const closed = Deferred.makeUnsafe<string>();
  // `close` follows every error.
  socket.on("error", () => {}).on("close", () => Deferred.doneUnsafe(closed, Effect.succeed("The channel closed.")));
  yield* Effect.addFinalizer(() => Effect.sync(() => socket.destroySoon()));
  const connection = yield* connect(toPeer(socket), Deferred.await(closed));
  return { connection, awaitClose: Deferred.await(closed) };
});

const openSocket = (path: string): Effect.Effect<Socket, SocketFailed> =>
  Effect.callback((resume) => {
    const socket = createConnection(path, () => resume(Effect.succeed(socket)));
    socket.on("error", (error) => resume(Effect.fail(toSocketFailed(error))));
    return Effect.sync(() => socket.destroy());
  });

/** The connection lasts until the scope closes. */
export const connectToAddress = Effect.fnUntraced(function* ({
  path,
  directory,
}: ControlAddress): Effect.fn.Return<Connection, SocketFailed, Scope.Scope> {
  if (directory !== undefined) yield* checkPrivateDirectory(directory);
  return (yield* attachSocket(yield* openSocket(path))).connection;
});

/** Removes the sockets of this host's processes that were killed. */
const removeStaleSockets = Effect.fnUntraced(function* (directory: string) {
  const hostPrefix = getHostPrefix();
  for (const name of yield* tryOperation(() => readdir(directory))) {
    if (!CHANNEL_ID_PATTERN.test(name) || !name.startsWith(hostPrefix)) continue;
    const path = join(directory, name);
    yield* Effect.matchEffect(openSocket(path), {
      onSuccess: (socket) => Effect.sync(() => socket.destroy()),
      onFailure: ({ code }) => (code === "ECONNREFUSED" ? tryOperation(() => rm(path, { force: true })) : Effect.void),
    });
  }
});

const prepareDirectory = Effect.fnUntraced(function* (directory: string, { isShared }: ControlAddress) {
  yield* Effect.acquireRelease(
    tryOperation(() => mkdir(directory, { recursive: true, mode: 0o700 })),
    () => (isShared ? Effect.void : Effect.ignore(tryOperation(() => rmdir(directory)))),
  );
  yield* checkPrivateDirectory(directory);
  if (isShared) yield* Effect.ignore(removeStaleSockets(directory), { log: "Warn" });
});

/** Runs `serve` for each client, in a scope that closes when the client disconnects. It does not keep Node running. */
export const listenOnAddress = Effect.fnUntraced(function* <R>(
  address: ControlAddress,
  serve: (connection: Connection) => Effect.Effect<void, never, R | Scope.Scope>,
): Effect.fn.Return<void, SocketFailed, Exclude<R, Scope.Scope> | Scope.Scope> {
  if (address.directory !== undefined) yield* prepareDirectory(address.directory, address);
  const runFork = yield* FiberSet.makeRuntime<Exclude<R, Scope.Scope>>();
  const serveSocket = Effect.fnUntraced(function* (socket: Socket) {
    const { connection, awaitClose } = yield* attachSocket(socket);
    yield* serve(connection);
    yield* awaitClose;
  }, Effect.scoped);
  const startServer = Effect.callback<Server, SocketFailed>((resume) => {
    const server = createServer((socket) => void runFork(serveSocket(socket.unref()))).unref();
    server.on("error", (error) => resume(Effect.fail(toSocketFailed(error))));
    server.listen(address.path, () => resume(Effect.succeed(server)));
  });
  // `close` unlinks the socket.
  yield* Effect.acquireRelease(startServer, (server) => Effect.sync(() => server.close()));
});
