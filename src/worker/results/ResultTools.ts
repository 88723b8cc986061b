// The tools through which a subagent gives its parent a structured answer or a question.
import type { AgentSession, AgentToolResult, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type * as Schema from "effect/Schema";
import { compileValidator } from "../../domain/results/OutputSchema.ts";
import type { ResultContract } from "../../domain/results/ResultContract.ts";
import { isRecord } from "../../shared/BlankValues.ts";
import { parseEncodedValues } from "../../shared/LooseArguments.ts";
import { QUESTION_TOOL, STRUCTURED_OUTPUT_TOOL } from "../../shared/ToolNames.ts";
import type { ResultEvent } from "./ResultProgress.ts";

type RecordEvent = (event: ResultEvent) => void;

const COMMON_FIELDS = { exposure: "model-only", annotations: { readOnlyHint: true } } as const;
/** The root keywords that every provider passes on to its model. */
const PORTABLE_KEYWORDS = ["type", "properties", "required", "additionalProperties", "title", "description", "$schema"];

const makeTextResult = (text: string): Promise<AgentToolResult<object>> =>
  Promise.resolve({ content: [{ type: "text", text }], details: {} });

const makeQuestionTool = (recordEvent: RecordEvent): ToolDefinition => ({
  ...COMMON_FIELDS,
  name: QUESTION_TOOL,
  label: "Question",
  description: "Ask for a decision that you cannot make alone. Ends your turn; the answer is your next message.",
  parameters: { type: "object", properties: { message: { type: "string" } }, required: ["message"] },
  execute: (_id, parameters) => {
    const question = isRecord(parameters) ? String(parameters["message"]).trim() : "";
    if (question === "") return Promise.reject(new Error("The field message is empty. State your question in it."));
    recordEvent({ _tag: "QuestionAsked", question });
    return makeTextResult("The question was sent. Stop here: the answer will be your next message.");
  },
});

/** A plain object schema is the tool's own. Any other goes under `value`, where its `$ref`s would not resolve. */
const declareSchema = (schema: Schema.JsonObject): { parameters: object; isWrapped: boolean; hint: string } => {
  const schemaText = JSON.stringify(schema);
  const hasReferences = /"\$(ref|dynamicRef)":/.test(schemaText);
  const isPortable = Object.keys(schema).every((keyword) => PORTABLE_KEYWORDS.includes(keyword));
  if (schema["type"] === "object" && isPortable && !hasReferences)
    return { parameters: schema, isWrapped: false, hint: "" };
  const value = hasReferences ? { description: "The answer" } : schema;
  return {
    parameters: { type: "object", properties: { value }, required: ["value"] },
    isWrapped: true,
    hint: hasReferences ? ` value must match this JSON Schema: ${schemaText}` : "",
  };
};

const makeStructuredOutputTool = (schema: Schema.JsonObject, recordEvent: RecordEvent): ToolDefinition => {
  const findErrors = compileValidator(schema);
  const { parameters, isWrapped, hint } = declareSchema(schema);

  /** The readings of a call, the declared one first: a model may add or omit the `value` wrapper. */
  const listCandidates = (input: unknown): Array<unknown> => {
    const hasWrapper = isRecord(input) && Object.keys(input).join() === "value";
    if (!hasWrapper) return [input];
    return isWrapped ? [input["value"]] : [input, input["value"]];
  };

  return {
    ...COMMON_FIELDS,
    name: STRUCTURED_OUTPUT_TOOL,
    label: "Structured output",
    description: `Give your final answer as data. Required before you end your turn; the last call counts.${hint}`,
    parameters,
    // Pi's own validation comes next, and would turn null into false and 3.5 into 3.
    prepareArguments: (input) => {
      const candidates = listCandidates(input).flatMap((value) => [value, parseEncodedValues(value, schema)]);
      const validIndex = candidates.findIndex((candidate) => findErrors(candidate) === undefined);
      if (validIndex < 0) throw new Error(`It does not match the schema: ${findErrors(candidates[1])}.`);
      return isWrapped ? { value: candidates[validIndex] } : candidates[validIndex];
    },
    execute: (_id, input) => {
      const value = isWrapped && isRecord(input) ? input["value"] : input;
      recordEvent({ _tag: "ValueAccepted", value: value as Schema.Json }); // the arguments were parsed from JSON
      return makeTextResult("Accepted. End your turn with a short report, unless you have given one.");
    },
  };
};

export const makeResultTools = (
  { canAsk, outputSchema }: ResultContract = {},
  recordEvent: RecordEvent,
): Array<ToolDefinition> => [
  ...(canAsk ? [makeQuestionTool(recordEvent)] : []),
  ...(outputSchema ? [makeStructuredOutputTool(outputSchema, recordEvent)] : []),
];

/** A result's `terminate` ends Pi's run only if every call of the message sets it. */
export const endRunAfterQuestion = ({ agent }: AgentSession): void => {
  const { finishTurn } = agent;
  agent.finishTurn = async (turn, signal) => {
    const decision = await finishTurn?.(turn, signal);
    const hasAsked = turn.toolResults.some(({ toolName, isError }) => toolName === QUESTION_TOOL && !isError);
    return hasAsked ? { action: "end" } : (decision ?? undefined);
  };
};
