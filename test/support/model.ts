// A scripted model on loopback. It speaks OpenAI's streaming chat protocol, and is the only thing that tests fake.
//
//   model.on("find the bug", { calls: [["grep", { pattern: "TODO" }]] }, (request) => `Found ${request.results[0]}`);
//
// A rule answers every conversation whose user message holds its mark: the first request after that message gets the
// first step, the next one the second, and the last step repeats. The newest message that has a rule decides, and
// among its rules the newest. With no rule, the answer is "ok".
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { QUESTION_TOOL } from "../../src/shared/ToolNames.ts";
import { waitUntil } from "./wait.ts";
import {
  type ChatBody,
  formatEvent,
  type Message,
  type Tokens,
  WIRE_PROTOCOLS,
  type WireProtocol,
} from "./wireProtocols.ts";

export type { Message, Tokens };

export type Call = readonly [tool: string, args: object, id?: string];

/** The parts of a reply are sent in the order in which they are listed here. */
export interface Reply {
  /** Nothing is sent before this latch opens. */
  after?: Promise<unknown>;
  /** An HTTP error with the message `error`, instead of a reply. */
  status?: number;
  error?: string;
  /** The headers of that error. */
  headers?: Record<string, string>;
  /** The model that answers, if it is not the requested one. */
  model?: string;
  thinking?: string;
  text?: string;
  /** The number of pieces that `text` comes in, and the pause after each piece. */
  chunks?: number;
  gapMs?: number;
  /** Sent again and again, until the client disconnects. */
  endless?: string;
  calls?: ReadonlyArray<Call>;
  /** How many milliseconds each call takes to write, or a latch before the last character of the last call. */
  writing?: number | Promise<unknown>;
  /** The reply stays unfinished until this latch opens. */
  hold?: Promise<unknown>;
  /** The reply stays unfinished until the client disconnects. */
  hang?: boolean;
  /** The connection breaks before the reply is finished. */
  cut?: boolean;
  /** Default `tool_calls` or `stop`. */
  finish?: string;
  /** Default `USAGE`. Only a finished reply is billed. */
  usage?: Tokens;
}

export interface ModelRequest {
  /** The first part of the URL's path, which the fixture sets to the provider's name. */
  provider: string;
  model: string;
  authorization: string | undefined;
  /** The request in the chat format, and as it arrived. They differ only under `protocol`. */
  body: ChatBody;
  wireBody: Record<string, unknown>;
  protocol: WireProtocol | undefined;
  messages: Message[];
  last: Message;
  /** All system messages, joined. */
  system: string;
  /** The user's messages, oldest first. */
  prompts: string[];
  /** The names of the declared tools, except `contact_supervisor`. */
  tools: string[];
  /** Whether `contact_supervisor` is declared. */
  canAsk: boolean;
  /** The tool results, oldest first. */
  results: string[];
  /** By `performance.now()`. A request that is closed but not answered was dropped. */
  at: number;
  answeredAt?: number;
  closedAt?: number;
}

/** A string is short for `{ text }`. */
export type Step = string | Reply | ((request: ModelRequest) => string | Reply | Promise<string | Reply>);
export type Mark = string | RegExp;

export const USAGE: Tokens = { input: 1000, output: 100 };
/** US dollars for a million tokens, on every scripted model. */
export const PRICE = { input: 1, output: 10, cacheRead: 0, cacheWrite: 0 };
export const getCost = (tokens: Tokens) => (tokens.input * PRICE.input + tokens.output * PRICE.output) / 1e6;

/** Notices and id lists quote descriptions, which default to prompts. The parent must not follow a subagent's rule. */
const removeDescriptions = (text: string) =>
  text.startsWith("[subagent-") ? text.replaceAll(/"(?:[^"\\]|\\.)*"/g, '""') : text;

const matchesMark = (text: string, mark: Mark) =>
  typeof mark === "string" ? removeDescriptions(text).includes(mark) : mark.test(removeDescriptions(text));

async function parseRequest(incoming: IncomingMessage): Promise<ModelRequest> {
  const url = incoming.url ?? "";
  const provider = url.split("/")[1] ?? "";
  const protocol = url.endsWith("/chat/completions") ? undefined : WIRE_PROTOCOLS[provider];
  const wireBody = (await json(incoming)) as ChatBody;
  const body = protocol?.toChatBody(wireBody, url) ?? wireBody;
  const messages = body.messages.map(({ role, content }) => ({
    role,
    text: Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? ""),
  }));
  const toolNames = body.tools?.map((tool) => tool.function.name) ?? [];
  const getTexts = (...roles: string[]) => messages.filter(({ role }) => roles.includes(role)).map(({ text }) => text);
  return {
    provider,
    protocol,
    wireBody,
    model: body.model,
    authorization: incoming.headers.authorization,
    body,
    messages,
    last: messages.at(-1)!,
    system: getTexts("system", "developer").join("\n"),
    prompts: getTexts("user"),
    tools: toolNames.filter((name) => name !== QUESTION_TOOL),
    canAsk: toolNames.includes(QUESTION_TOOL),
    results: getTexts("tool"),
    at: performance.now(),
  };
}

export type Model = Awaited<ReturnType<typeof startModel>>;

/** `defaultStep` answers the requests that no rule does. */
export async function startModel(defaultStep: Step = "ok") {
  const rules: Array<{ mark: Mark; steps: Step[] }> = [];
  const requests: ModelRequest[] = [];
  const billed = { input: 0, output: 0, cost: 0 };
  let callCount = 0;

  const findStep = ({ messages }: ModelRequest): Step => {
    let replyCount = 0;
    for (const { role, text } of messages.toReversed()) {
      if (role === "assistant") replyCount++;
      const steps = role === "user" ? rules.findLast(({ mark }) => matchesMark(text, mark))?.steps : undefined;
      if (steps) return steps[Math.min(replyCount, steps.length - 1)]!;
    }
    return defaultStep;
  };

  async function sendReply(request: ModelRequest, response: ServerResponse) {
    const step = findStep(request);
    const stepResult = typeof step === "function" ? await step(request) : step;
    const reply = typeof stepResult === "string" ? { text: stepResult } : stepResult;
    await reply.after;
    response.setHeaders(new Headers(reply.headers));
    if (request.protocol) {
      const calls = (reply.calls ?? []).map(([name, args, id = `call_${++callCount}`]) => ({ id, name, args }));
      const { toErrorBody, toEvents } = request.protocol;
      response.writeHead(reply.status ?? 200, {
        "content-type": reply.status ? "application/json" : "text/event-stream",
      });
      if (reply.status) return void response.end(JSON.stringify(toErrorBody(reply.status, reply.error ?? "")));
      const events = toEvents({ model: request.model, text: reply.text, calls, usage: reply.usage ?? USAGE });
      return void response.end(events.map(formatEvent).join(""));
    }
    if (reply.status) return sendError(response, reply.status, reply.error ?? "The scripted model refuses.");

    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta: object, reason: string | null = null, usage?: object) => {
      const choices = [{ index: 0, delta, finish_reason: reason }];
      response.write(
        `data: ${JSON.stringify({ id: "scripted", model: reply.model ?? request.model, choices, usage })}\n\n`,
      );
    };
    if (reply.thinking) send({ reasoning_content: reply.thinking });
    const characters = Array.from(reply.text ?? "");
    const size = Math.ceil(characters.length / (reply.chunks ?? 1));
    for (let offset = 0; offset < characters.length && !response.destroyed; offset += size) {
      send({ content: characters.slice(offset, offset + size).join("") });
      if (reply.gapMs) await sleep(reply.gapMs);
    }
    while (reply.endless && !response.destroyed) {
      send({ content: reply.endless });
      await sleep(reply.gapMs ?? 20);
    }
    for (const [index, [name, args, id = `call_${++callCount}`]] of (reply.calls ?? []).entries()) {
      send({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] });
      const written = Array.from(JSON.stringify(args));
      const write = (part: string[]) => send({ tool_calls: [{ index, function: { arguments: part.join("") } }] });
      if (typeof reply.writing === "number") {
        const size = Math.ceil(written.length / 20);
        for (let piece = 0; piece < 19; piece++) {
          await sleep(reply.writing / 19);
          if (written.length > size) write(written.splice(0, size));
        }
      } else if (reply.writing && index === reply.calls!.length - 1) {
        write(written.splice(0, written.length - 1));
        await reply.writing;
      }
      write(written);
    }
    await reply.hold;
    if (reply.hang || response.destroyed) return;
    if (reply.cut) return void response.write("\n", () => response.destroy());

    const usage = reply.usage ?? USAGE;
    billed.input += usage.input;
    billed.output += usage.output;
    billed.cost = getCost(billed);
    const reason = reply.finish ?? (reply.calls?.length ? "tool_calls" : "stop");
    send({}, reason, {
      prompt_tokens: usage.input + (usage.cacheRead ?? 0),
      prompt_tokens_details: { cached_tokens: usage.cacheRead ?? 0 },
      completion_tokens: usage.output,
    });
    request.answeredAt = performance.now();
    response.end("data: [DONE]\n\n");
  }

  const server = createServer((incoming, response) => {
    parseRequest(incoming)
      .then((request) => {
        requests.push(request);
        response.on("close", () => (request.closedAt = performance.now()));
        return sendReply(request, response);
      })
      .catch((cause: unknown) => sendError(response, 400, `The script failed: ${String(cause)}`));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const getRequests = (mark: Mark) => requests.filter(({ prompts }) => prompts.some((text) => matchesMark(text, mark)));
  return {
    /** The base URL for a provider. The provider's name comes back in each request. */
    getBaseUrl: (provider: string, basePath = "/v1") =>
      `http://127.0.0.1:${(server.address() as AddressInfo).port}/${provider}${basePath}`,
    /** Every request so far, oldest first. */
    requests,
    /** The total of all finished replies. */
    billed,
    on: (mark: Mark, ...steps: [Step, ...Step[]]) => void rules.push({ mark, steps }),
    /** The requests that have `mark` in a user message. */
    getRequests,
    /** Waits for the `count`th such request. */
    waitForRequest: (mark: Mark, count = 1) =>
      waitUntil(() => getRequests(mark)[count - 1]).catch(() => {
        throw new Error(`The model got ${getRequests(mark).length} of ${count} requests for ${String(mark)}.`);
      }),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

function sendError(response: ServerResponse, status: number, message: string) {
  if (!response.headersSent) response.writeHead(status, { "content-type": "application/json" });
  response.end(JSON.stringify({ error: { message } }));
}
