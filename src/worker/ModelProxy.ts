// Sends a session's model requests through the parent, for providers and keys that exist only in that process.
import type { Api, AssistantMessage, AssistantMessageEvent, Model } from "@earendil-works/pi-ai";
import type { ModelRuntime } from "@earendil-works/pi-coding-agent";
import * as Cause from "effect/Cause";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as FiberSet from "effect/FiberSet";
import type * as Scope from "effect/Scope";
import * as Stream from "effect/Stream";
import { getErrorMessage } from "../domain/Errors.ts";
import type { RelayEvent, SessionSpec } from "../domain/WorkerProtocol.ts";
import { overrideModelRuntime } from "../platform/PiInternals.ts";
import { makeEmptyMessage } from "../shared/Messages.ts";
import { WorkerContext } from "./WorkerContext.ts";

/** The parent resolves its own credentials, which the worker's placeholders would override. */
const LOCAL_OPTIONS = ["apiKey", "headers", "env", "signal"];

const makeErrorEvent = (
  partial: AssistantMessage,
  reason: "aborted" | "error",
  errorMessage: string,
): AssistantMessageEvent => ({ type: "error", reason, error: { ...partial, stopReason: reason, errorMessage } });

/** The inverse of `toRelayEvent`. It updates `partial` in place, as Pi's providers do. */
const fromRelayEvent = (partial: AssistantMessage, relayEvent: RelayEvent): AssistantMessageEvent => {
  if (relayEvent._tag === "Failed") return makeErrorEvent(partial, "error", relayEvent.message);
  const { event, header, block } = relayEvent;
  if (event.type === "done" || event.type === "error") return event;
  Object.assign(partial, header);
  if (event.type === "start") return { ...event, partial };
  // The parent's copy of a block may already contain deltas that have not been relayed yet.
  if (block?.type === "text") partial.content[event.contentIndex] = { ...block, text: "" };
  else if (block?.type === "thinking") partial.content[event.contentIndex] = { ...block, thinking: "" };
  else if (block) partial.content[event.contentIndex] = block;
  const current = partial.content[event.contentIndex];
  if (event.type === "text_delta" && current?.type === "text") current.text += event.delta;
  if (event.type === "thinking_delta" && current?.type === "thinking") current.thinking += event.delta;
  return { ...event, partial };
};

const makeRelay = Effect.fnUntraced(function* (
  subagentId: string,
): Effect.fn.Return<ModelRuntime["streamSimple"], never, WorkerContext | Scope.Scope> {
  const { PiAi, parent } = yield* WorkerContext;
  const runFork = yield* FiberSet.makeRuntime();
  return (model, context, options = {}) => {
    const { signal } = options;
    const output = PiAi.createAssistantMessageEventStream();
    const partial = makeEmptyMessage(model);
    const sentOptions = Object.entries(options).filter(
      ([key, value]) => !LOCAL_OPTIONS.includes(key) && typeof value !== "function",
    );
    const request = { provider: model.provider, model: model.id, context, options: Object.fromEntries(sentOptions) };
    const forwardEvents = Stream.runForEach(
      parent.RequestModel({ subagentId, request }, { streamBufferSize: Infinity }),
      (event) =>
        Effect.sync(() => {
          if (event._tag === "Streamed" && event.response) void options.onResponse?.(event.response, model);
          output.push(fromRelayEvent(partial, event));
        }),
    );
    // `output` ignores events after its final one, so these take effect only if the parent sent none.
    runFork(signal?.aborted ? Effect.void : forwardEvents, { signal }).addObserver((exit) => {
      if (signal?.aborted) return output.push(makeErrorEvent(partial, "aborted", "Request was aborted"));
      const message = Exit.isFailure(exit)
        ? getErrorMessage(Cause.squash(exit.cause))
        : `The relayed reply of model ${model.provider}/${model.id} ended without a final event.`;
      output.push(makeErrorEvent(partial, "error", message));
    });
    return output;
  };
});

/** Returns the worker's runtime as one session sees it. The provider of a relayed model needs no login here. */
export const makeProxyRuntime = Effect.fnUntraced(function* ({
  subagentId,
  model,
  fallbacks = [],
}: SessionSpec): Effect.fn.Return<ModelRuntime, never, WorkerContext | Scope.Scope> {
  const { modelRuntime } = yield* WorkerContext;
  if (!model.relayed && fallbacks.length === 0) return modelRuntime;
  const relayRequest = yield* makeRelay(subagentId);
  const listedModels = [model, ...fallbacks.map((fallback) => fallback.model)];
  // `definition` is the parent's `Model` object.
  const relayedModels = listedModels.filter(({ relayed }) => relayed).map(({ definition }) => definition as Model<Api>);
  const isRelayed = (provider: string): boolean => relayedModels.some((relayed) => relayed.provider === provider);
  return overrideModelRuntime(modelRuntime, {
    streamSimple: (requested, ...rest) =>
      isRelayed(requested.provider) ? relayRequest(requested, ...rest) : modelRuntime.streamSimple(requested, ...rest),
    // Otherwise Pi would reject the prompt for a missing login, before a fallback could take over.
    hasConfiguredAuth: (provider) =>
      listedModels.some((listed) => listed.provider === provider) || modelRuntime.hasConfiguredAuth(provider),
    checkAuth: (provider, ...rest) =>
      isRelayed(provider) ? Promise.resolve({ type: "api_key" }) : modelRuntime.checkAuth(provider, ...rest),
    getModel: (provider, id) =>
      relayedModels.find((relayed) => relayed.provider === provider && relayed.id === id) ??
      modelRuntime.getModel(provider, id),
    // The parent routes a virtual model when it receives the request.
    resolveModel: (requested, messages, options) =>
      isRelayed(requested.provider)
        ? Promise.resolve({ model: requested, thinkingLevel: options.thinkingLevel })
        : modelRuntime.resolveModel(requested, messages, options),
    getAuth: (requested: string | Parameters<ModelRuntime["getAuth"]>[0]) => {
      if (isRelayed(typeof requested === "string" ? requested : requested.provider)) {
        return Promise.resolve({ auth: { apiKey: "relayed" } });
      }
      // One branch for each overload.
      return typeof requested === "string" ? modelRuntime.getAuth(requested) : modelRuntime.getAuth(requested);
    },
  });
});
