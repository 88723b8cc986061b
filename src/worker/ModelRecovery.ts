// Continues a session after a provider's failure. The parent decides on which model and when, because backoffs are
// shared across workers. The failed reply is dropped and the same request is sent again, so no tool call repeats.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { AgentSession, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import * as Clock from "effect/Clock";
import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import type * as Latch from "effect/Latch";
import type * as Scope from "effect/Scope";
import type { WorkerFailed } from "../domain/Errors.ts";
import type { ModelInfo } from "../domain/Parent.ts";
import type { Admission, AdmissionRequest } from "../domain/providers/Admission.ts";
import { classifyFailure, type HttpResponse } from "../domain/providers/ProviderFailure.ts";
import type { SessionSpec } from "../domain/WorkerProtocol.ts";
import { subscribeToSession } from "./PiSession.ts";
import { callPi, WorkerContext } from "./WorkerContext.ts";

export interface ModelRecovery {
  /** Returns why the parent rejected the latest request, if it did, and resets the state for the next turn. */
  readonly takeRejection: () => string | undefined;
}

const UNHANDLED: Admission = { _tag: "Unhandled" };

/** Returns the worker's version of one of the parent's models. */
export const loadModel = (info: ModelInfo): Effect.Effect<Model<Api>, WorkerFailed, WorkerContext> => {
  const model = info.definition as Model<Api>; // the parent's `Model` object
  return info.relayed ? Effect.succeed(model) : WorkerContext.use(({ resolveModel }) => resolveModel(model));
};

export const installModelRecovery = Effect.fnUntraced(function* (options: {
  readonly spec: SessionSpec;
  readonly session: AgentSession;
  readonly pi: ExtensionAPI;
  readonly aborted: Latch.Latch;
}): Effect.fn.Return<ModelRecovery, never, WorkerContext | Scope.Scope> {
  const { spec, session, pi, aborted } = options;
  const { PiAi, parent } = yield* WorkerContext;
  const runPromise = yield* FiberSet.makeRuntimePromise<WorkerContext>();
  const choices = [{ model: spec.model, thinking: spec.thinking }, ...(spec.fallbacks ?? [])];
  let modelIndex = 0;
  let response: HttpResponse | undefined;
  /** The parent's answer to the failure of the latest request. Undefined if that request did not fail. */
  let decision: Admission | undefined;

  const switchModel = Effect.fnUntraced(function* (index: number) {
    const choice = choices[index];
    if (index === modelIndex || choice === undefined) return;
    const model = yield* loadModel(choice.model);
    yield* callPi(() => session.setModel(model));
    session.setThinkingLevel(choice.thinking ?? "off");
    modelIndex = index;
  });

  const requestAdmission = Effect.fnUntraced(
    function* (request: Omit<AdmissionRequest, "policy">) {
      const { enabled, baseDelayMs, maxAgentDelayMs } = session.settingsManager.getRetrySettings();
      const policy = enabled ? { baseDelayMs, maxDelayMs: maxAgentDelayMs } : undefined;
      const admission = yield* parent.AdmitRequest({ subagentId: spec.subagentId, request: { ...request, policy } });
      if (admission._tag === "Admitted") yield* switchModel(admission.modelIndex);
      return admission;
    },
    // Pi refuses to switch to a model that has no login.
    Effect.catchTag("WorkerFailed", ({ message }): Effect.Effect<Admission, never, WorkerContext> =>
      requestAdmission({ isRetry: true, failure: { cause: "missing login", message } }),
    ),
    Effect.orElseSucceed(() => UNHANDLED),
    Effect.raceFirst(Effect.as(aborted.await, UNHANDLED)),
  );

  const decideOnFailure = Effect.fnUntraced(function* (reply: AssistantMessage) {
    // The message of a refusal is free text, which can resemble any other error.
    if (reply.rawStopReason === "refusal") return UNHANDLED;
    if (PiAi.isContextOverflow(reply, session.model?.contextWindow)) return UNHANDLED;
    const isRetryable = PiAi.isRetryableAssistantError(reply);
    // A virtual model's router is told of a failure only by Pi's own retry.
    const { enabled, maxRetries } = session.settingsManager.getRetrySettings();
    const willPiRetry = isRetryable && enabled && session.retryAttempt < maxRetries;
    if (choices[modelIndex]?.model.virtual && willPiRetry) return UNHANDLED;
    const receivedAt = yield* Clock.currentTimeMillis;
    const failure = classifyFailure({ message: reply.errorMessage ?? "", response, isRetryable, receivedAt });
    return failure ? yield* requestAdmission({ isRetry: true, failure }) : UNHANDLED;
  });

  const { prepareRequest, onResponse } = session.agent;
  session.agent.prepareRequest = async (request, signal) => {
    const needsAdmission = decision?._tag !== "Admitted" && !signal?.aborted;
    if (needsAdmission) await runPromise(requestAdmission({ isRetry: decision !== undefined }));
    decision = response = undefined;
    return (await prepareRequest?.(request, signal)) ?? undefined;
  };
  session.agent.onResponse = (latestResponse, model) => {
    response = latestResponse;
    return onResponse?.(latestResponse, model);
  };

  pi.on("agent_end", async ({ messages }) => {
    const reply = messages.findLast((message) => message.role === "assistant");
    if (reply?.stopReason === "error") decision = await runPromise(decideOnFailure(reply));
  });
  // The parent's decision replaces Pi's retry, whose timer can be aborted only after this event.
  yield* subscribeToSession(session, ({ type }) => {
    if (type === "auto_retry_start" && decision?._tag !== "Unhandled") queueMicrotask(() => session.abortRetry());
  });
  pi.on("agent_before_settle", ({ entries, context }) => {
    if (decision?._tag !== "Admitted") return undefined;
    const failedReplies = context.contextEntries.filter(({ messages }) =>
      messages.some((message) => message.role === "assistant" && message.stopReason === "error"),
    );
    const omissions = failedReplies.map(
      ({ sourceEntry }) => ({ type: "context_edit", targetId: sourceEntry.id, replacement: null }) as const,
    );
    return { entries: [...entries, ...omissions], continue: true };
  });

  return {
    takeRejection: () => {
      const error = decision?._tag === "Rejected" ? decision.error : undefined;
      decision = undefined;
      return error;
    },
  };
});
