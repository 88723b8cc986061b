// Chooses a session's prompt cache key, and makes a fork's requests start with its parent's last request.
import type { Api, Model, SystemMessage, Tool } from "@earendil-works/pi-ai";
import type { AgentSession, SessionManager } from "@earendil-works/pi-coding-agent";
import * as Schema from "effect/Schema";
import type { SessionSpec } from "../domain/WorkerProtocol.ts";
import { canAddToolsMidConversation } from "../domain/policy/ModelFeatures.ts";
import type { PiAi } from "../platform/PiModules.ts";
import { formatList } from "../shared/Text.ts";
import { appendForkNotice, findLastReply, isForkNotice } from "./ForkHistory.ts";

type Messages = AgentSession["messages"];

const CACHE_ENTRY_TYPE = "ming-prompt-cache";
/** Pi also keys Codex's WebSocket connections by the session id, so siblings cannot share one there. */
const API_WITHOUT_SHARED_KEY = "openai-codex-responses";
/** A fork works without these, so they stay undeclared where declaring them would change the prefix. */
const OPTIONAL_TOOLS = new Set(["contact_supervisor"]);

/** Stored in the transcript, so that a reopened or resumed session keeps its key and its prefix. */
const CacheState = Schema.Struct({
  roleKey: Schema.String,
  cacheKey: Schema.String,
  fork: Schema.optional(
    Schema.Struct({
      provider: Schema.String,
      modelId: Schema.String,
      /** Set if an extension replaced the parent's system prompt, which Pi does not record. */
      systemPrompt: Schema.optional(Schema.String),
    }),
  ),
});
type CacheState = typeof CacheState.Type;
type ForkState = NonNullable<CacheState["fork"]>;

/** Returns undefined after a compaction, which replaces the prefix. */
const findCacheState = (sessionManager: Pick<SessionManager, "getBranch">, roleKey: string): CacheState | undefined => {
  const entry = sessionManager
    .getBranch()
    .findLast((each) => each.type === "compaction" || (each.type === "custom" && each.customType === CACHE_ENTRY_TYPE));
  const state = entry?.type === "custom" ? entry.data : undefined;
  return Schema.is(CacheState)(state) && state.roleKey === roleKey ? state : undefined;
};

/** Call it before the session is created. */
export const prepareHistory = (PiAi: PiAi, sessionManager: SessionManager, spec: SessionSpec): void => {
  const { history, roleCacheKey: roleKey } = spec;
  if (history._tag === "Branch") {
    const reply = findLastReply(sessionManager);
    const recordedPrompt = PiAi.getCurrentSystemPrompt(sessionManager.buildSessionContext().messages);
    const systemPrompt = history.systemPrompt === recordedPrompt ? undefined : history.systemPrompt;
    const fork = reply && { provider: reply.provider, modelId: reply.model, systemPrompt };
    appendForkNotice(sessionManager, history.taskPrompt);
    sessionManager.appendCustomEntry(CACHE_ENTRY_TYPE, { roleKey, cacheKey: history.sessionId, fork });
  } else if ((spec.model.definition as Model<Api>).api === API_WITHOUT_SHARED_KEY) {
    if (findCacheState(sessionManager, roleKey)) return;
    sessionManager.appendCustomEntry(CACHE_ENTRY_TYPE, { roleKey, cacheKey: spec.piSessionId });
  }
};

/** The messages without the system messages that this session added after the fork. */
const removeOwnSystemMessages = (messages: Messages): Messages => {
  const forkIndex = messages.findLastIndex(isForkNotice);
  return messages.filter((message, index) => index < forkIndex || message.role !== "system");
};

/** Replays all system messages into the first one, whose text is `systemPrompt` if that is given. */
const collapseSystemMessages = (PiAi: PiAi, messages: Messages, systemPrompt?: string): Messages => {
  const current = PiAi.getCurrentSystemMessage(messages);
  if (current === undefined) return messages;
  const head: SystemMessage =
    systemPrompt === undefined ? current : { ...current, content: systemPrompt, sections: undefined };
  return [head, ...messages.filter(({ role }) => role !== "system")];
};

const formatRoleInstructions = (rolePrompt: string, tools: ReadonlyArray<Tool>): string =>
  `Your role from here on, which overrides earlier instructions:\n\n${rolePrompt}\n\nYou can call only these tools: ${tools.map(({ name }) => name).join(", ") || "none"}.`;

/** Installs the key and, in a fork, the projection of each request. Returns the notes for the result. */
export const installPromptCache = (PiAi: PiAi, session: AgentSession, spec: SessionSpec): Array<string> => {
  const { agent, sessionManager } = session;
  const initialState = findCacheState(sessionManager, spec.roleCacheKey);
  agent.sessionId = initialState?.cacheKey ?? spec.roleCacheKey;
  if (initialState?.fork === undefined) return [];

  const usesParentModel = ({ provider, modelId }: ForkState): boolean =>
    session.model?.provider === provider && session.model.id === modelId;
  const listMissingTools = <T extends { readonly name: string }>(
    tools: ReadonlyArray<T>,
    messages: Messages,
  ): Array<T> => {
    const inheritedNames = new Set(PiAi.getCurrentTools(removeOwnSystemMessages(messages)).map(({ name }) => name));
    return tools.filter(({ name }) => !inheritedNames.has(name));
  };
  const listBlockingTools = (missingTools: ReadonlyArray<{ readonly name: string }>): Array<string> =>
    canAddToolsMidConversation(session.model)
      ? []
      : missingTools.map(({ name }) => name).filter((name) => !OPTIONAL_TOOLS.has(name));

  // Pi applies a replaced system prompt after every extension hook, so this wraps the agent's own transform.
  const transformContext = agent.transformContext ?? ((messages) => Promise.resolve(messages));
  agent.transformContext = async (messages, signal) => {
    const fork = findCacheState(sessionManager, spec.roleCacheKey)?.fork;
    const roleTools = PiAi.getCurrentTools(messages);
    const missingTools = listMissingTools(roleTools, messages);
    if (fork === undefined || !usesParentModel(fork) || listBlockingTools(missingTools).length > 0) {
      return collapseSystemMessages(PiAi, await transformContext(messages, signal));
    }
    const inherited = await transformContext(removeOwnSystemMessages(messages), signal);
    const prefixed =
      fork.systemPrompt === undefined ? inherited : collapseSystemMessages(PiAi, inherited, fork.systemPrompt);
    const content = formatRoleInstructions(spec.systemPrompt, roleTools);
    const roleMessage: Messages[number] = canAddToolsMidConversation(session.model)
      ? { role: "system", content, toolsAdded: missingTools, timestamp: 0 }
      : { role: "user", content, timestamp: 0 };
    // An extension that drops old messages may have dropped the notice too.
    return prefixed.toSpliced(Math.max(0, prefixed.findLastIndex(isForkNotice)) + 1, 0, roleMessage);
  };

  const activeTools = session.getActiveToolNames().map((name) => ({ name }));
  const blockingTools = listBlockingTools(listMissingTools(activeTools, session.messages));
  return usesParentModel(initialState.fork) && blockingTools.length > 0
    ? [
        `The fork cannot use its parent's prompt cache: the parent never declared ${formatList(blockingTools, 8)}, and this model cannot add tools in mid-conversation.`,
      ]
    : [];
};

/** Whether the session's requests start with another session's, so that its system prompt must not be replaced. */
export const isFork = (sessionManager: Pick<SessionManager, "getBranch">, spec: SessionSpec): boolean =>
  findCacheState(sessionManager, spec.roleCacheKey)?.fork !== undefined;
