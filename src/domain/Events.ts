// The events that other extensions can receive and emit on `pi.events`.
import type { Spawn } from "./tools/ToolSchemas.ts";
import type { Mode } from "./Parent.ts";
import type { RunResult, Run } from "./Run.ts";

/** `ming:started`: a turn began to run. */
export type StartedEvent = Pick<
  Run,
  "subagentId" | "role" | "description" | "status" | "turn" | "batchId" | "createdAt" | "startedAt" | "usage"
>;

/** `ming:settled`: a turn ended, whether or not it had started. */
export type SettledEvent = StartedEvent & Pick<Run, "endedAt" | "error">;

/** `ming:mode`: in `ask` and `plan`, only read-only roles start or take follow-ups. */
export type ModeEvent = Mode | { readonly mode: Mode };

export type SpawnReply =
  /** With `background`, `result` is the subagent as it was queued. */
  | { readonly ok: true; readonly result: RunResult; readonly text: string }
  /** The call was refused, and nothing started. */
  | { readonly ok: false; readonly error: string };

/** `ming:spawn`: the parameters of `spawn_subagent`, and where to send the result. */
export interface SpawnEvent extends Omit<Spawn, "outputSchema"> {
  /** A JSON Schema, or its JSON text. */
  readonly outputSchema?: string | object;
  /** Shows the subagent in an overlay that closes when it ends. Esc cancels it. */
  readonly overlay?: boolean;
  readonly reply?: (reply: SpawnReply) => void;
}
