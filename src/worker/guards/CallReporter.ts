// Tells the parent when each call that may write begins and ends, so that it can attribute the changes.
import type { AgentSessionEvent, ToolCallEventResult, ToolResultEvent } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type * as Scope from "effect/Scope";
import type { Access, CallOutcome } from "../../domain/WorkerProtocol.ts";
import { findExitCode, type ShellResult } from "../../platform/PiInternals.ts";
import { SHELL_TOOLS } from "../../shared/ToolNames.ts";
import { WorkerContext } from "../WorkerContext.ts";

export interface CallReporter {
  /** Only the parent knows the claims and the other users of the checkout. Any failure blocks the call. */
  readonly beginCall: (callId: string, access: Access) => Promise<ToolCallEventResult | undefined>;
  /** Returns the parent's note for the result, if it has one. */
  readonly endCall: (event: ToolResultEvent, outcome: Omit<CallOutcome, "exitCode">) => Promise<string | undefined>;
  readonly handleSessionEvent: (event: AgentSessionEvent) => void;
}

export const makeCallReporter = Effect.fnUntraced(function* (
  subagentId: string,
): Effect.fn.Return<CallReporter, never, WorkerContext | Scope.Scope> {
  const { parent } = yield* WorkerContext;
  const runPromise = yield* FiberSet.makeRuntimePromise();
  const runFork = yield* FiberSet.makeRuntime();
  const openCallIds = new Set<string>();

  const endCall = (callId: string, outcome: CallOutcome): Effect.Effect<string | undefined> =>
    openCallIds.delete(callId)
      ? Effect.match(parent.EndToolCall({ subagentId, callId, outcome }), {
          onSuccess: ({ note }) => note,
          onFailure: () => undefined,
        })
      : Effect.undefined;

  return {
    beginCall: (callId, access) =>
      runPromise(
        Effect.match(parent.BeginToolCall({ subagentId, callId, access }), {
          onSuccess: () => void openCallIds.add(callId),
          onFailure: ({ message }) => ({ block: true, reason: message }),
        }),
      ),
    endCall: async (event, outcome) => {
      if (!openCallIds.has(event.toolCallId)) return undefined;
      const exitCode = event.isError ? findExitCode(event as ShellResult) : 0;
      return runPromise(endCall(event.toolCallId, { ...outcome, exitCode })).catch(() => undefined);
    },
    handleSessionEvent: (event) => {
      // A call that was aborted, or blocked by a later handler, has no `tool_result` event.
      if (event.type === "tool_execution_end" && openCallIds.has(event.toolCallId)) {
        runFork(endCall(event.toolCallId, {}));
      }
      if (event.type !== "message_update" || event.assistantMessageEvent.type !== "toolcall_start") return;
      const { partial, contentIndex } = event.assistantMessageEvent;
      const block = partial.content[contentIndex];
      if (block?.type === "toolCall" && SHELL_TOOLS.includes(block.name))
        runFork(parent.PrepareToolCall({ subagentId }));
    },
  };
});
