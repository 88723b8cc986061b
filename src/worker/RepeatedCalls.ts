// Detects a model that keeps making the same tool calls and getting the same results.
import { isDeepStrictEqual } from "node:util";
import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import { DEFAULT_MAX_REPEATED_CALLS, type Limits } from "../domain/config/Limits.ts";

/** The calls and results of the latest reply, and the number of consecutive replies that had the same. */
export interface Repetition {
  readonly signature: unknown;
  readonly count: number;
}

const WARNING_COUNT = 5;
/** What Pi's own tools add to a result: the temporary file of truncated output, and a codemode script's duration. */
const VOLATILE_TEXT = /Full output: .*|^Wall time [\d.]+ seconds$/gm;

const removeVolatileText = (block: ToolResultMessage["content"][number]): unknown =>
  block.type === "text" ? block.text.replaceAll(VOLATILE_TEXT, "") : block;

export const countRepetition = (
  previous: Repetition | undefined,
  reply: AssistantMessage,
  results: ReadonlyArray<ToolResultMessage>,
): Repetition => {
  // Call ids and durations differ every time.
  const signature = {
    calls: reply.content.flatMap((block) => (block.type === "toolCall" ? [[block.name, block.arguments]] : [])),
    results: results.map(({ content, isError }) => [content.map(removeVolatileText), isError]),
  };
  return { signature, count: previous && isDeepStrictEqual(previous.signature, signature) ? previous.count + 1 : 1 };
};

const getMaxCount = ({ maxRepeatedCalls = DEFAULT_MAX_REPEATED_CALLS }: Limits): number =>
  maxRepeatedCalls === 0 ? Infinity : Math.max(2, maxRepeatedCalls);

export const isRepetitionExceeded = (repetition: Repetition | undefined, limits: Limits): boolean =>
  repetition !== undefined && repetition.count >= getMaxCount(limits);

/** Returns the message for the model, at one count before the limit. */
export const findRepetitionWarning = ({ count }: Repetition, limits: Limits): string | undefined => {
  const maxCount = getMaxCount(limits);
  if (maxCount === Infinity || count < 2 || count !== Math.min(WARNING_COUNT, maxCount - 1)) return undefined;
  return `You have made the same tool call with the same result ${count} times in a row, and will be stopped at ${maxCount}. Try another approach, or give your report and say what blocks you.`;
};
