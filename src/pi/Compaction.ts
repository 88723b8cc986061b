// Restates the live subagents after a compaction, whose summary may have dropped their ids.
import type { SessionCompactEvent } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { RunLookup } from "../../services/RunLookup.ts";
import { formatLiveRuns, LIVE_RUNS_TYPE } from "../domain/format/RunList.ts";
import type { PiSession } from "./PiSession.ts";

/** The message is appended, so neither the system prompt nor any earlier message changes. */
export const restateLiveRuns = Effect.fnUntraced(function* (
  { pi, ctx }: PiSession,
  { willRetry }: SessionCompactEvent,
) {
  const runLookup = yield* RunLookup;
  const content = formatLiveRuns(yield* runLookup.listConversationRuns);
  if (content === undefined) return;
  const lastEntry = ctx.sessionManager.getBranch().findLast((entry) => entry.type === "message");
  // Only steering reaches the next request of a run, but it would cause a request if none were due.
  const isRequestDue = willRetry || lastEntry?.message.role === "toolResult";
  const message = { customType: LIVE_RUNS_TYPE, content, display: false };
  pi.sendMessage(message, isRequestDue ? { deliverAs: "steer" } : { triggerTurn: false });
});
