// Continues a turn from the transcript that its previous worker left.
import type { ToolCall } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import { WorkerFailed } from "../domain/Errors.ts";
import type { Resumption, UsageRecord } from "../domain/WorkerProtocol.ts";
import { getMessageText, STEER_PREFIX } from "../shared/Messages.ts";
import type { TranscriptWriter } from "./TranscriptWriter.ts";

/** How a turn starts. The counts are those of its previous worker, so that the turn's limits do not restart. */
export interface TurnStart {
  readonly prompt: string;
  /** The index of the turn's first session entry. */
  readonly entryIndex: number;
  readonly requestCount: number;
  readonly reportedCost: number;
  /** Usage in the transcript that the previous worker did not report. */
  readonly unreportedUsage: ReadonlyArray<UsageRecord>;
  /** Steering messages that the previous worker accepted and did not deliver. */
  readonly steeringMessages: ReadonlyArray<string>;
}

const CONTINUE_PROMPT =
  "The process that ran this session exited, and its background commands ended with it. Continue your task. If you had finished, give your whole report again.";

const INTERRUPTED_RESULT =
  "Interrupted: the process that ran this session exited during this call. It was not run again, and may have taken effect in whole or in part. Check before you repeat it, and do not repeat it if it may have caused the exit.";

const listMessages = (
  entries: ReadonlyArray<SessionEntry>,
): Array<Extract<SessionEntry, { type: "message" }>["message"]> =>
  entries.flatMap((entry) => (entry.type === "message" ? [entry.message] : []));

/** Only the last reply can have calls in flight. Pi runs no call of a failed reply. */
const listUnansweredCalls = (messages: ReturnType<typeof listMessages>): Array<ToolCall> => {
  const replyIndex = messages.findLastIndex(({ role }) => role === "assistant");
  const reply = messages[replyIndex];
  if (reply?.role !== "assistant" || reply.stopReason === "error" || reply.stopReason === "aborted") return [];
  const answeredIds = new Set(
    messages.slice(replyIndex).flatMap((message) => (message.role === "toolResult" ? [message.toolCallId] : [])),
  );
  return reply.content.filter((block) => block.type === "toolCall").filter(({ id }) => !answeredIds.has(id));
};

/** With `resumption`, it also appends a result for each tool call that was in flight. */
export const prepareTurnStart = Effect.fnUntraced(function* (
  transcript: TranscriptWriter,
  prompt: string,
  resumption: Resumption | undefined,
): Effect.fn.Return<TurnStart, WorkerFailed> {
  const { sessionManager } = transcript;
  const allEntries = sessionManager.getEntries();
  const { entryIndex = allEntries.length, usageCount = 0, steeringMessages = [] } = resumption ?? {};
  const messages = listMessages(allEntries.slice(entryIndex));
  const usageRecords = transcript.listUsageRecords(entryIndex);
  if (usageRecords.length < usageCount || allEntries.length < entryIndex) {
    return yield* new WorkerFailed({
      problem:
        "Its worker exited, and its transcript is incomplete, so continuing could repeat tool calls. Check the disk's free space.",
    });
  }

  const timestamp = yield* Clock.currentTimeMillis;
  const content = [{ type: "text" as const, text: INTERRUPTED_RESULT }];
  for (const { id: toolCallId, name: toolName } of listUnansweredCalls(messages)) {
    sessionManager.appendMessage({ role: "toolResult", toolCallId, toolName, content, isError: true, timestamp });
  }
  const userTexts = messages.filter((message) => message.role === "user").map((message) => getMessageText(message));
  return {
    prompt: userTexts.length === 0 ? prompt : CONTINUE_PROMPT,
    entryIndex,
    requestCount: messages.filter((message) => message.role === "assistant" && message.stopReason !== "error").length,
    reportedCost: usageRecords.slice(0, usageCount).reduce((total, { usage }) => total + usage.cost.total, 0),
    unreportedUsage: usageRecords.slice(usageCount),
    // Messages are delivered in order. They are counted, because an extension may have changed their text.
    steeringMessages: steeringMessages.slice(userTexts.filter((text) => text.startsWith(STEER_PREFIX)).length),
  };
});
