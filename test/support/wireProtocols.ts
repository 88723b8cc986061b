// The wire protocols of Pi's `anthropic`, `openai` and `google` providers, for the scripted model. Each request is
// translated to the chat format, so that rules and assertions are the same on every protocol.

export interface Tokens {
  input: number;
  output: number;
  cacheRead?: number;
}

export interface Message {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  text: string;
}

export interface ChatBody {
  model: string;
  messages: Array<{ role: Message["role"]; content: string | Array<{ type: string; text?: string }> | null }>;
  tools?: Array<{ function: { name: string; description: string; parameters: Record<string, unknown> } }>;
  [other: string]: unknown;
}

export interface WireReply {
  model: string;
  text: string | undefined;
  calls: ReadonlyArray<{ id: string; name: string; args: object }>;
  usage: Tokens;
}

export interface WireProtocol {
  /** Appended to the provider's base URL. */
  basePath: string;
  /** A method, so that each protocol can declare the type of its `body`. */
  toChatBody(body: unknown, url: string): ChatBody;
  /** The server-sent events of a whole reply. */
  toEvents: (reply: WireReply) => object[];
  toErrorBody: (status: number, message: string) => object;
}

type Content = string | Array<{ text?: string }>;

interface WireTool {
  name: string;
  description: string;
}

interface AnthropicBody {
  model: string;
  system?: Content;
  messages: Array<{
    role: Message["role"];
    content: string | Array<{ type: string; text?: string; content: Content }>;
  }>;
  tools?: WireTool[];
}

interface OpenAiBody {
  model: string;
  input: Array<{ type?: string; role: Message["role"]; content?: Content; output: Content }>;
  tools?: WireTool[];
}

interface GoogleBody {
  systemInstruction?: { parts: Content };
  contents: Array<{ role: string; parts: Array<{ text?: string; functionResponse?: { response: object } }> }>;
  tools?: Array<{ functionDeclarations: WireTool[] }>;
}

const toMessage = (role: Message["role"], content: Content) => ({
  role,
  content: typeof content === "string" ? content : content.map(({ text }) => text ?? "").join(""),
});
const toChatTool = ({ name, description }: WireTool) => ({
  function: { name, description, parameters: {} },
});

const anthropic: WireProtocol = {
  basePath: "",
  toChatBody: ({ model, system = [], messages, tools = [] }: AnthropicBody) => ({
    model,
    tools: tools.map(toChatTool),
    messages: [
      toMessage("system", system),
      ...messages.flatMap(({ role, content }) =>
        role === "user" && Array.isArray(content)
          ? content.map((block) =>
              block.type === "tool_result" ? toMessage("tool", block.content) : toMessage("user", [block]),
            )
          : toMessage(role, content),
      ),
    ],
  }),
  toEvents: ({ model, text, calls, usage }) => {
    const blocks = [
      ...(text
        ? [
            [
              { type: "text", text: "" },
              { type: "text_delta", text },
            ],
          ]
        : []),
      ...calls.map(({ id, name, args }) => [
        { type: "tool_use", id, name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(args) },
      ]),
    ];
    const inputUsage = { input_tokens: usage.input, cache_read_input_tokens: usage.cacheRead ?? 0, output_tokens: 0 };
    return [
      { type: "message_start", message: { id: "msg_1", model, role: "assistant", content: [], usage: inputUsage } },
      ...blocks.flatMap(([block, delta], index) => [
        { type: "content_block_start", index, content_block: block },
        { type: "content_block_delta", index, delta },
        { type: "content_block_stop", index },
      ]),
      {
        type: "message_delta",
        delta: { stop_reason: calls.length > 0 ? "tool_use" : "end_turn" },
        usage: { output_tokens: usage.output },
      },
      { type: "message_stop" },
    ];
  },
  toErrorBody: (status, message) => ({
    type: "error",
    error: { type: status === 429 ? "rate_limit_error" : "api_error", message },
  }),
};

const openai: WireProtocol = {
  basePath: "/v1",
  toChatBody: ({ model, input, tools = [] }: OpenAiBody) => ({
    model,
    tools: tools.map(toChatTool),
    messages: input.flatMap((item) => {
      if (item.type === "function_call_output") return toMessage("tool", item.output);
      if (item.type === "function_call") return toMessage("assistant", "");
      return item.content === undefined ? [] : toMessage(item.role, item.content);
    }),
  }),
  toEvents: ({ model, text, calls, usage }) => {
    const content = [{ type: "output_text", text, annotations: [] }];
    const items = [
      ...(text ? [{ type: "message", id: `msg_${crypto.randomUUID()}`, role: "assistant", content }] : []),
      ...calls.map(({ id, name, args }) => ({
        type: "function_call",
        id: `fc_${id}`,
        call_id: id,
        name,
        arguments: JSON.stringify(args),
      })),
    ];
    const tokens = { input_tokens: usage.input, output_tokens: usage.output, total_tokens: usage.input + usage.output };
    return [
      { type: "response.created", response: { id: "resp_1" } },
      ...items.flatMap((item, index) => [
        { type: "response.output_item.added", output_index: index, item: { ...item, content: [], arguments: "" } },
        { type: "response.output_item.done", output_index: index, item },
      ]),
      {
        type: "response.completed",
        response: { id: "resp_1", model, status: "completed", output: items, usage: tokens },
      },
    ];
  },
  toErrorBody: (status, message) => ({
    error: { message, type: "requests", code: status === 429 ? "rate_limit_exceeded" : "server_error" },
  }),
};

const google: WireProtocol = {
  basePath: "/v1beta",
  toChatBody: ({ systemInstruction, contents, tools = [] }: GoogleBody, url) => ({
    model: /models\/([^:]+):/.exec(url)![1]!,
    tools: tools.flatMap(({ functionDeclarations }) => functionDeclarations.map(toChatTool)),
    messages: [
      toMessage("system", systemInstruction?.parts ?? []),
      ...contents.flatMap(({ role, parts }) =>
        role === "model"
          ? toMessage("assistant", parts)
          : parts.map((part) =>
              part.functionResponse
                ? toMessage("tool", Object.values(part.functionResponse.response).join(""))
                : toMessage("user", [part]),
            ),
      ),
    ],
  }),
  toEvents: ({ text, calls, usage }) => [
    {
      candidates: [
        {
          content: {
            role: "model",
            parts: [...(text ? [{ text }] : []), ...calls.map((call) => ({ functionCall: call }))],
          },
          finishReason: "STOP",
        },
      ],
      usageMetadata: { promptTokenCount: usage.input, candidatesTokenCount: usage.output },
    },
  ],
  toErrorBody: (code, message) => ({
    error: { code, message, status: code === 429 ? "RESOURCE_EXHAUSTED" : "UNAVAILABLE" },
  }),
};

/** By the name of Pi's provider. */
export const WIRE_PROTOCOLS: Record<string, WireProtocol | undefined> = { anthropic, openai, google };

export const formatEvent = (event: object) =>
  `${"type" in event ? `event: ${String(event.type)}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
