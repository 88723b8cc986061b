import * as NodeChildProcessSpawner from "@effect/platform-node/NodeChildProcessSpawner";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as Effect from "effect/Effect";
import * as Fiber from "effect/Fiber";
import * as Layer from "effect/Layer";
import * as Option from "effect/Option";
import type { PlatformError } from "effect/PlatformError";
import * as ChildProcess from "effect/process/ChildProcess";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";

export interface ProgramOptions {
  readonly cwd: string;
  /** The complete environment. */
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly input?: string | Uint8Array | undefined;
}

export interface ProgramResult {
  /** Undefined if a signal terminated the program. */
  readonly exitCode: number | undefined;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
}

/** How long a program has to exit after SIGTERM, and how long its descendants may keep stderr open after it exits. */
const GRACE_PERIOD = "1 second";

/** For a worker, which has no application layer. */
export const spawnerLayer: Layer.Layer<ChildProcessSpawner> = Layer.provide(NodeChildProcessSpawner.layer, [
  NodeFileSystem.layer,
  NodePath.layer,
]);

/** Runs `program` in its own session, so it has no controlling terminal. Interruption terminates its process group. */
export const runProgram = Effect.fnUntraced(function* (
  program: string,
  args: ReadonlyArray<string>,
  { cwd, env, input }: ProgramOptions,
): Effect.fn.Return<ProgramResult, PlatformError, ChildProcessSpawner | Scope.Scope> {
  const stdin = input === undefined ? "ignore" : Stream.succeed(typeof input === "string" ? Buffer.from(input) : input);
  const child = yield* ChildProcess.make(program, args, {
    cwd,
    env,
    stdin,
    windowsHide: true,
    forceKillAfter: GRACE_PERIOD,
  });
  const stderrChunks: Array<Uint8Array> = [];
  const stderrReader = yield* child.stderr.pipe(
    Stream.runForEach((chunk) => Effect.sync(() => stderrChunks.push(chunk))),
    Effect.forkScoped,
  );
  const stdoutChunks = yield* Stream.runCollect(child.stdout);
  const exitStatus = yield* child.exitStatus;
  const stderrEnd = yield* Effect.timeoutOption(Fiber.join(stderrReader), GRACE_PERIOD);
  // A background job that has released the pipes, such as one started by a Git hook, outlives the scope.
  if (Option.isSome(stderrEnd)) yield* Effect.asVoid(child.unref);
  return {
    exitCode: exitStatus._tag === "Exited" ? exitStatus.code : undefined,
    stdout: Buffer.concat(stdoutChunks),
    stderr: Buffer.concat(stderrChunks),
  };
}, Effect.scoped);
