// What a subagent's turns must deliver besides a report, and the tools that they get for it.
import * as Schema from "effect/Schema";
import { QUESTION_TOOL, STRUCTURED_OUTPUT_TOOL } from "../../shared/ToolNames.ts";

export const VerificationPlan = Schema.Struct({
  /** The role's command, and then the call's. */
  commands: Schema.NonEmptyArray(Schema.String),
  shellTool: Schema.String,
  /** Set if the role has no shell. The session then has `shellTool` only for `commands`. */
  isShellHidden: Schema.Boolean,
});
export type VerificationPlan = typeof VerificationPlan.Type;

export const ResultContract = Schema.Struct({
  canAsk: Schema.optional(Schema.Boolean),
  outputSchema: Schema.optional(Schema.JsonObject),
  verification: Schema.optional(VerificationPlan),
});
export type ResultContract = typeof ResultContract.Type;

/** The tools that only talk to the parent. No gate or permission rule applies to them. */
export const listResultTools = ({ canAsk, outputSchema }: ResultContract = {}): Array<string> => [
  ...(canAsk ? [QUESTION_TOOL] : []),
  ...(outputSchema ? [STRUCTURED_OUTPUT_TOOL] : []),
];

/** The shell that the session has only for its verification. */
export const findHiddenShell = ({ verification }: ResultContract = {}): string | undefined =>
  verification?.isShellHidden ? verification.shellTool : undefined;

/** The sections of the first message that state the contract. */
export const formatContractSections = ({ outputSchema, verification }: ResultContract = {}): Array<string> => [
  ...(outputSchema ? [`Before you end your turn, give your answer to the ${STRUCTURED_OUTPUT_TOOL} tool.`] : []),
  ...(verification
    ? [`When you finish, this is run for you and must succeed:\n${verification.commands.join("\n")}`]
    : []),
];
