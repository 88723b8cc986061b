// Adapts a Pi session to the role of a parent: the user's Pi in the extension, and a worker for the command line.
import type { Api, AssistantMessageEvent, Model } from "@earendil-works/pi-ai";
import type { ExtensionRunner, ModelRegistry, ToolInfo as PiToolInfo } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { identity } from "effect/Function";
import * as Stream from "effect/Stream";
import { getErrorMessage } from "../domain/Errors.ts";
import type { ModelInfo, ToolInfo } from "../domain/Parent.ts";
import type { HttpResponse } from "../domain/providers/ProviderFailure.ts";
import type { RelayEvent, RelayRequest } from "../domain/WorkerProtocol.ts";
import { BUILT_IN_TOOLS } from "../shared/ToolNames.ts";

/** A worker reads the same models.json and auth.json. A model that exists only in this process must be relayed. */
export const describeModel = (registry: ModelRegistry, model: Model<Api>): ModelInfo => {
  const virtual = model.api === "pi-virtual";
  const keyInMemory = registry.getProviderAuthStatus(model.provider).source === "runtime";
  const relayed = virtual || keyInMemory || registry.getRegisteredProviderIds().includes(model.provider);
  return {
    provider: model.provider,
    id: model.id,
    reasoning: model.reasoning,
    relayed,
    keyInMemory,
    virtual,
    definition: model,
  };
};

export const describeTools = (tools: ReadonlyArray<PiToolInfo>, activeNames: ReadonlyArray<string>): Array<ToolInfo> =>
  tools.map(({ name, description, annotations, exposure, sourceInfo: { path } }) => {
    const undeclaredState = exposure === "codemode" || exposure === "deferred" ? "callable" : "inactive";
    return {
      name,
      extension: BUILT_IN_TOOLS.includes(name) && path === `builtin:${name}` ? undefined : path,
      state: activeNames.includes(name) ? "active" : undeclaredState,
      description,
      readOnly: annotations?.readOnlyHint,
    };
  });

/** Removes the copy of the whole message that each of Pi's events carries. */
const toRelayEvent = (source: AssistantMessageEvent, response: HttpResponse | undefined): RelayEvent => {
  if (source.type === "error") return { _tag: "Streamed", event: source, response };
  if (!("partial" in source)) return { _tag: "Streamed", event: source };
  const { partial, ...event } = source;
  if (!event.type.endsWith("start")) return { _tag: "Streamed", event };
  const { content, ...header } = partial;
  return { _tag: "Streamed", event, header, block: event.type === "start" ? undefined : content[event.contentIndex] };
};

/**
 * Makes a subagent's request with the providers, credentials and request hooks of the parent's `runner`. Interruption
 * aborts the request.
 */
export const relayModelRequest = (
  runner: ExtensionRunner | undefined,
  request: RelayRequest,
): Stream.Stream<RelayEvent> =>
  Effect.gen(function* () {
    if (runner === undefined) {
      const message = `The request to ${request.provider}/${request.model} was not sent, because the parent's request hooks are unavailable. Use a model from models.json.`;
      return Stream.succeed<RelayEvent>({ _tag: "Failed", message });
    }
    const registry = runner.getModelRegistry();
    const model = registry.find(request.provider, request.model);
    if (model === undefined) {
      const message = `The model ${request.provider}/${request.model} is no longer registered.`;
      return Stream.succeed<RelayEvent>({ _tag: "Failed", message });
    }
    const signal = yield* Effect.abortSignal;
    let response: HttpResponse | undefined;
    const onResponse = (latestResponse: HttpResponse): void => void (response = latestResponse);
    const events = registry.streamSimple(model, request.context, {
      ...request.options,
      signal,
      onResponse,
      onPayload: (payload) => runner.emitBeforeProviderRequest(payload),
      transformHeaders: (headers) => runner.emitBeforeProviderHeaders(headers),
    });
    return Stream.fromAsyncIterable(events, identity).pipe(
      Stream.map((event) => toRelayEvent(event, response)),
      Stream.catch((cause) => Stream.succeed<RelayEvent>({ _tag: "Failed", message: getErrorMessage(cause) })),
    );
  }).pipe(Stream.unwrap);
