import { makeCallReply, makeWriteCall } from "./batches.ts";
import type { Step } from "./model.ts";
import type { Pi } from "./pi.ts";
import { getNotices } from "./subagents.ts";
import { waitUntil } from "./wait.ts";

/** A step that writes `content` to the findings file that the task prompt names. */
export const writeFindings =
  (content: string): Step =>
  ({ prompts }) =>
    makeCallReply(makeWriteCall(/^- (.+) \(required\)/m.exec(prompts[0]!)![1]!, content));

/** Waits for the notice of `subagentId`, and for the parent's reply to it. */
export async function waitUntilNotified(pi: Pi, subagentId: string) {
  const notice = await waitUntil(() =>
    getNotices(pi)
      .flat()
      .find((candidate) => candidate._tag === "Subagent" && candidate.subagentId === subagentId),
  );
  await waitUntil(async () => !(await pi.state()).isStreaming);
  return notice;
}
