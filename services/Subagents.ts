import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type * as Stream from "effect/Stream";
import type { CallError } from "../src/domain/Errors.ts";
import type { PartialMessage } from "../src/domain/WorkerProtocol.ts";
import type { SpawnRequest } from "../src/domain/SpawnRequest.ts";
import type { RunResult, Run } from "../src/domain/Run.ts";

/** Work in progress. It continues whether or not `result` is awaited. */
export interface Job<A> {
  readonly id: string;
  /** The subagents whose changes on the board are this job's progress. */
  readonly subagentIds: ReadonlyArray<string>;
  /** The current state, without the text of unfinished work. */
  readonly progress: Effect.Effect<A>;
  /** Waits for the end. A failure or a cancellation is a result too. */
  readonly result: Effect.Effect<A>;
  /** Requests cancellation for the `CancelSource`, and returns at once. `result` follows within about `ABORT_TIMEOUT_MS`. */
  readonly cancel: Effect.Effect<void>;
  /** Makes a notice follow the job's end, for a caller that stops waiting. Run it at most once. */
  readonly moveToBackground: Effect.Effect<void>;
}

export type WaitMode = "wait_all" | "wait_any";

/** Starts subagents and serves their turns. An id that is not of this conversation is refused. */
export class Subagents extends Context.Service<
  Subagents,
  {
    /** Plans and starts one subagent. With `background`, a notice follows; `byRole` uses the role's value. */
    readonly spawn: (
      request: SpawnRequest,
      background?: boolean | "byRole",
    ) => Effect.Effect<Job<RunResult> & { readonly isBackground: boolean }, CallError>;
    /** Queues another turn, and never starts a new subagent. A released subagent is planned again, and takes a slot. */
    readonly followUp: (
      subagentId: string,
      task: string,
      options?: { readonly background?: boolean | undefined },
    ) => Effect.Effect<Job<RunResult>, CallError>;
    /** Puts a message into the turn that is running or waiting for its slot. Refuses if there is none. */
    readonly steer: (subagentId: string, text: string) => Effect.Effect<Run, CallError>;
    /** Cancels its running and queued turns, and waits until they have settled. It may take further follow-ups. */
    readonly cancel: (subagentId: string) => Effect.Effect<Run, CallError>;
    /** Cancels its turns, releases its resources, and disables follow-ups. Idempotent. */
    readonly terminate: (subagentId: string) => Effect.Effect<Run, CallError>;
    /** Waits until all or any have settled, also runs of another process. A timeout is not an error. */
    readonly wait: (
      subagentIds: ReadonlyArray<string>,
      mode: WaitMode,
      timeoutMs: number,
    ) => Effect.Effect<ReadonlyArray<Run>, CallError>;
    /** The latest turn, with its report or its text so far. Reading a settled result withdraws its notice. */
    readonly output: (subagentId: string) => Effect.Effect<RunResult, CallError>;
    /** The parent's extensions or roles may have changed: each subagent is planned again for its next follow-up while idle. */
    readonly invalidatePlans: Effect.Effect<void>;
    /** Closes the session of each idle subagent now, instead of at `IDLE_TIMEOUT_MS`. A follow-up reopens it. */
    readonly closeIdleSessions: Effect.Effect<void>;
    /** The message being written, and an empty one whenever the transcript has grown. Ends on termination. */
    readonly watch: (subagentId: string) => Stream.Stream<PartialMessage>;
  }
>()("ming/Subagents") {}
