// A scripted model inside the test's process, for Pi's real SDK. It replies only when the test tells it to.
import { join } from "node:path";
import type { AssistantMessage, AssistantMessageEventStream, Message, ProviderResponse } from "@earendil-works/pi-ai";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai/compat";
import { ModelRuntime } from "@earendil-works/pi-coding-agent";
import type { ModelInfo } from "../../src/domain/Parent.ts";

const ZERO_TOKENS = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const DEFINITION = {
  provider: "test",
  api: "test",
  baseUrl: "none:",
  id: "main",
  name: "Main",
  reasoning: false,
  input: ["text" as const],
  cost: ZERO_TOKENS,
  contextWindow: 10_000_000,
  maxTokens: 1000,
};
export const MODEL: ModelInfo = {
  provider: "test",
  id: "main",
  reasoning: false,
  relayed: false,
  definition: DEFINITION,
};
/** `MODEL`, another model of its provider, and a model of another provider. */
export const MODELS = [
  MODEL,
  { ...MODEL, id: "small", definition: { ...DEFINITION, id: "small" } },
  { ...MODEL, provider: "backup", id: "spare", definition: { ...DEFINITION, provider: "backup", id: "spare" } },
];

interface ScriptedRequest {
  /** `provider/id`. */
  readonly model: string;
  readonly messages: ReadonlyArray<Message>;
  readonly signal?: AbortSignal | undefined;
  readonly onResponse: (response: ProviderResponse) => unknown;
}

export type ReplyStep =
  | { readonly _tag: "Write" | "Answer" | "Refuse"; readonly text: string }
  | { readonly _tag: "Fail"; readonly text: string; readonly response?: ProviderResponse | undefined }
  | { readonly _tag: "CallTool"; readonly name: string; readonly args: Record<string, string> };

function makeMessage(text: string, fields: Partial<AssistantMessage> = {}): AssistantMessage {
  const usage = { ...ZERO_TOKENS, totalTokens: 0, cost: { ...ZERO_TOKENS, total: 0 } };
  const content = [{ type: "text" as const, text }];
  const source = { api: DEFINITION.api, provider: MODEL.provider, model: MODEL.id };
  return { role: "assistant", content, ...source, usage, stopReason: "stop", timestamp: Date.now(), ...fields };
}

/** The replies of one turn. Steps are buffered until Pi makes a request. */
export class ReplyScript {
  requestCount = 0;
  readonly requests: Array<ScriptedRequest> = [];
  /** The cost of each reply that calls a tool, in US dollars. */
  toolCallCost = 0;
  readonly #steps: Array<ReplyStep> = [];
  #reply: { readonly stream: AssistantMessageEventStream; text: string } | undefined;
  #hasAnswered = false;

  addStep(step: ReplyStep) {
    this.#steps.push(step);
    this.#sendSteps();
  }

  startReply(request: ScriptedRequest) {
    const { signal } = request;
    this.requests.push(request);
    const reply = { stream: createAssistantMessageEventStream(), text: "" };
    this.requestCount++;
    this.#reply = reply;
    reply.stream.push({ type: "start", partial: makeMessage("") });
    const abortReply = () => {
      if (this.#reply === reply) this.#reply = undefined;
      const error = makeMessage(reply.text, { stopReason: "aborted", errorMessage: "Aborted." });
      reply.stream.push({ type: "error", reason: "aborted", error });
    };
    if (signal?.aborted) abortReply();
    else signal?.addEventListener("abort", abortReply);
    // A steering message causes one more request after the answer.
    if (this.#hasAnswered) this.#steps.push({ _tag: "Answer", text: "" });
    this.#sendSteps();
    return reply.stream;
  }

  #sendSteps() {
    while (this.#reply && this.#steps.length > 0) {
      const reply = this.#reply;
      const step = this.#steps.shift()!;
      if (step._tag !== "Write") this.#reply = undefined;
      if (step._tag === "CallTool") {
        const message = makeMessage(reply.text, { stopReason: "toolUse" });
        message.usage.cost.total = this.toolCallCost;
        message.content.push({ type: "toolCall", id: crypto.randomUUID(), name: step.name, arguments: step.args });
        reply.stream.push({ type: "done", reason: "toolUse", message });
      } else if (step._tag === "Write") {
        reply.text += step.text;
        reply.stream.push({ type: "text_delta", contentIndex: 0, delta: step.text, partial: makeMessage(reply.text) });
      } else if (step._tag === "Answer") {
        this.#hasAnswered = true;
        reply.stream.push({ type: "done", reason: "stop", message: makeMessage(step.text) });
      } else if (step._tag === "Refuse") {
        const error = makeMessage(reply.text, {
          stopReason: "error",
          rawStopReason: "refusal",
          errorMessage: step.text,
        });
        reply.stream.push({ type: "error", reason: "error", error });
      } else if (step._tag === "Fail") {
        if (step.response) this.requests.at(-1)!.onResponse(step.response);
        const error = makeMessage(reply.text, { stopReason: "error", errorMessage: step.text });
        reply.stream.push({ type: "error", reason: "error", error });
      }
    }
  }
}

/** A runtime whose only usable models are `MODELS`. */
export async function makeModelRuntime(agentDir: string, getScript: (piSessionId: string | undefined) => ReplyScript) {
  const authPath = join(agentDir, "auth.json");
  const runtime = await ModelRuntime.create({ authPath, modelsPath: null, refreshOnCreate: false });
  for (const [provider, models] of Map.groupBy(MODELS, (model) => model.provider)) {
    runtime.registerProvider(provider, {
      api: DEFINITION.api,
      baseUrl: DEFINITION.baseUrl,
      apiKey: "none",
      models: models.map(({ id }) => ({ ...DEFINITION, provider, id })),
      streamSimple: (model, { messages }, options) =>
        getScript(options?.sessionId).startReply({
          model: `${model.provider}/${model.id}`,
          messages,
          signal: options?.signal,
          onResponse: (response) => options?.onResponse?.(response, model),
        }),
    });
  }
  return runtime;
}
