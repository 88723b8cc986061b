// Turns a copy of the parent's conversation into the start of a subagent's.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { SessionManager } from "@earendil-works/pi-coding-agent";

const FORK_NOTICE_TYPE = "ming-fork";
const FORK_NOTICE =
  "You are a fork: a subagent with a copy of the conversation above, which goes on without you. Do only the task in the next message, and end with your report.";
const OWN_CALL_RESULT = "This call started you, a fork of this conversation.";
const OTHER_CALL_RESULT = "The parent conversation handles this call. It is not your task.";

export const findLastReply = (sessionManager: SessionManager): AssistantMessage | undefined =>
  sessionManager.buildSessionContext().messages.findLast((message) => message.role === "assistant");

/** Without a result, Pi would report each call of the parent's last message as failed. */
export const appendForkNotice = (sessionManager: SessionManager, taskPrompt: string): void => {
  const { messages } = sessionManager.buildSessionContext();
  const answeredIds = new Set(messages.flatMap((message) => (message.role === "toolResult" ? message.toolCallId : [])));
  const reply = findLastReply(sessionManager);
  for (const block of reply?.stopReason === "toolUse" ? reply.content : []) {
    if (block.type !== "toolCall" || answeredIds.has(block.id)) continue;
    const text = block.arguments.prompt === taskPrompt ? OWN_CALL_RESULT : OTHER_CALL_RESULT;
    sessionManager.appendMessage({
      role: "toolResult",
      toolCallId: block.id,
      toolName: block.name,
      content: [{ type: "text", text }],
      isError: false,
      timestamp: Date.now(),
    });
  }
  sessionManager.appendCustomMessageEntry(FORK_NOTICE_TYPE, FORK_NOTICE, false);
};

export const isForkNotice = (message: { readonly role: string; readonly customType?: string }): boolean =>
  message.role === "custom" && message.customType === FORK_NOTICE_TYPE;
