import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import { truncateLine } from "./Text.ts";

/** Marks a message that was injected into a running turn. */
export const STEER_PREFIX = "STEER: ";

/** Any Pi message or tool result. */
interface Message {
  readonly content: string | ReadonlyArray<{ readonly type: string; readonly text?: string }>;
}

/** Joins the non-empty text blocks. Other blocks are omitted or, with `placeholders`, shown by type, as `[image]`. */
export const getMessageText = ({ content }: Message, { placeholders = false } = {}): string => {
  if (typeof content === "string") return content;
  return content
    .flatMap((block) => {
      if (block.type === "text") return block.text || [];
      return placeholders ? `[${block.type}]` : [];
    })
    .join("\n");
};

/** A tool call in one line, such as `grep TODO src`. */
export const formatToolCall = (name: string, args: unknown): string => {
  const fields = new Map(Object.entries(args ?? {}));
  const mainValues = ["command", "pattern", "query", "url", "path"]
    .map((key): unknown => fields.get(key))
    .filter((value) => typeof value === "string");
  const summary = mainValues.length > 0 || fields.size === 0 ? mainValues : [JSON.stringify(args)];
  return truncateLine([name, ...summary].join(" "), 160);
};

export const makeEmptyMessage = ({
  api,
  provider,
  id,
}: Pick<Model<Api>, "api" | "provider" | "id">): AssistantMessage => {
  const zero = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const usage = { ...zero, totalTokens: 0, cost: { ...zero, total: 0 } };
  return { role: "assistant", content: [], api, provider, model: id, usage, stopReason: "stop", timestamp: Date.now() };
};
