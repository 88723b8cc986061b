// Selects the text of a turn's messages that is its report.
import type { AssistantMessage, TextContent } from "@earendil-works/pi-ai";
import { getMessageText } from "../../shared/Messages.ts";
import { RESULT_TOOLS } from "../../shared/ToolNames.ts";

export interface ReportText {
  /** A steering message that arrives during the report gets its own reply, which must not replace the report. */
  readonly parts: ReadonlyArray<string>;
  /** The text beside the tool calls of the previous message. */
  readonly previousText: string;
  /** The latest text beside tool calls that is longer than a remark, or else the latest remark. */
  readonly latestFindings: string;
}

export const EMPTY_REPORT_TEXT: ReportText = { parts: [], previousText: "", latestFindings: "" };

const MAX_REMARK_LENGTH = 200;
const BACK_REFERENCE = /\b(above|(previous|earlier|last) (message|reply|response))\b|如上|上述|上面/i;
/** Pi keeps the phase of OpenAI's text in a JSON signature. */
const COMMENTARY_SIGNATURE = /^\{.*"phase":"commentary"/;

/** Providers confuse these two reasons, so only the content shows whether a message calls a tool. */
const hasStoppedNormally = ({ stopReason }: AssistantMessage): boolean =>
  stopReason === "stop" || stopReason === "toolUse";

export const isAnswer = (message: AssistantMessage): boolean =>
  hasStoppedNormally(message) && !message.content.some(({ type }) => type === "toolCall");

const isReportBlock = (block: AssistantMessage["content"][number]): block is TextContent =>
  block.type === "text" && !COMMENTARY_SIGNATURE.test(block.textSignature ?? "");

/** One short line, such as "Let me check the tests." or "Done." */
const isRemark = (text: string): boolean => text.length <= MAX_REMARK_LENGTH && !text.trim().includes("\n");

/** The earlier text that `finalText` only signs off. */
const findSignedOffText = ({ previousText, latestFindings }: ReportText, finalText: string): string => {
  if (!isRemark(finalText)) return "";
  if (BACK_REFERENCE.test(finalText)) return latestFindings;
  return isRemark(previousText) ? "" : previousText;
};

const appendParts = ({ parts }: ReportText, ...texts: ReadonlyArray<string>): ReportText => ({
  ...EMPTY_REPORT_TEXT,
  parts: [...parts, ...texts.filter((text) => text !== "" && !parts.includes(text))],
});

export const addReportMessage = (report: ReportText, message: AssistantMessage): ReportText => {
  const rawText = getMessageText({ content: message.content.filter(isReportBlock) });
  const text = /\S/.test(rawText) ? rawText : "";
  if (isAnswer(message)) return text === "" ? report : appendParts(report, findSignedOffText(report, text), text);
  if (!hasStoppedNormally(message)) return report;
  const givesResult = message.content.some((block) => block.type === "toolCall" && RESULT_TOOLS.includes(block.name));
  if (givesResult && text !== "") return appendParts(report, text);
  const keepsFindings = text === "" || (isRemark(text) && !isRemark(report.latestFindings));
  return { ...report, previousText: text, latestFindings: keepsFindings ? report.latestFindings : text };
};
