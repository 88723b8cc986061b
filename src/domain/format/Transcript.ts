// A transcript as text.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { formatToolCall, getMessageText } from "../../shared/Messages.ts";
import { truncateLine, escapeControlCharacters } from "../../shared/Text.ts";

type StyleText = (style: "bold" | "dim" | "cyan" | "red", text: string) => string;

const formatContent = (message: Parameters<typeof getMessageText>[0]): string =>
  escapeControlCharacters(getMessageText(message, { placeholders: true }));

const prefixLines = (prefix: string, text: string, maxLines = Infinity): string => {
  const lines = text.trimEnd().split("\n");
  const omissionNote = lines.length > maxLines ? [`… ${lines.length - maxLines} more lines`] : [];
  return [...lines.slice(0, maxLines), ...omissionNote].map((line) => prefix + line).join("\n");
};

const formatEntry = (entry: SessionEntry, maxOutputLines: number, styleText: StyleText): Array<string> => {
  if (entry.type === "custom_message") return [styleText("dim", prefixLines("> ", formatContent(entry)))];
  if (entry.type === "compaction") return [styleText("dim", "[The conversation was compacted here.]")];
  if (entry.type !== "message") return [];
  const { message } = entry;
  switch (message.role) {
    case "user":
      return [`${styleText("bold", prefixLines("> ", formatContent(message)))}\n`];
    case "assistant":
      return [
        ...message.content.flatMap((block) => {
          if (block.type === "toolCall") return styleText("cyan", `* ${formatToolCall(block.name, block.arguments)}`);
          const text = escapeControlCharacters(block.type === "text" ? block.text : block.thinking).trim();
          if (text === "") return [];
          return `${block.type === "text" ? text : styleText("dim", prefixLines("~ ", text))}\n`;
        }),
        ...(message.errorMessage ? [styleText("red", `! ${truncateLine(message.errorMessage, 1000)}`)] : []),
      ];
    case "toolResult":
      return [
        `${styleText(message.isError ? "red" : "dim", prefixLines("    ", formatContent(message), maxOutputLines))}\n`,
      ];
    default:
      return [];
  }
};

/** Each tool's output is truncated to `maxOutputLines`. */
export const formatTranscript = (
  entries: ReadonlyArray<SessionEntry>,
  maxOutputLines = Infinity,
  styleText: StyleText = (_, text) => text,
): string =>
  entries
    .flatMap((entry) => {
      try {
        return formatEntry(entry, maxOutputLines, styleText);
      } catch {
        return ["[A damaged entry.]"];
      }
    })
    .map((block) => `${block}\n`)
    .join("");
