// How far a turn has met its `ResultContract`, and what must happen before it may end. Pure.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type * as Schema from "effect/Schema";
import type { ResultContract, VerificationPlan } from "../../domain/results/ResultContract.ts";
import type { Verification } from "../../domain/Run.ts";
import type { TurnEnd } from "../../domain/WorkerProtocol.ts";
import { truncateLine } from "../../shared/Text.ts";
import { STRUCTURED_OUTPUT_TOOL } from "../../shared/ToolNames.ts";
import { addReportMessage, EMPTY_REPORT_TEXT, type ReportText } from "./ReportText.ts";

const MAX_VERIFICATION_ATTEMPTS = 3;

/** One run of the verification commands, up to the first that did not pass. */
export interface VerificationAttempt extends Omit<Verification, "attemptCount"> {
  readonly output: string;
}

/** The outcome of the latest call of `structured_output`. */
type Submission =
  | { readonly _tag: "ValueAccepted"; readonly value: Schema.Json }
  | { readonly _tag: "ValueRejected"; readonly reason: string };

type Reminder = "report" | "value";

export type ResultEvent =
  | Submission
  | { readonly _tag: "QuestionAsked"; readonly question: string }
  | { readonly _tag: "Reminded"; readonly reminder: Reminder }
  | { readonly _tag: "Verified"; readonly attempt: VerificationAttempt }
  /** The subagent gets the failure, so its report no longer describes its work. */
  | { readonly _tag: "RepairRequested" };

export interface ResultProgress {
  readonly contract: ResultContract;
  readonly text: ReportText;
  readonly question?: string | undefined;
  readonly submission?: Submission | undefined;
  readonly reminders: ReadonlyArray<Reminder>;
  readonly attempts: ReadonlyArray<VerificationAttempt>;
  /** Whether the last of `attempts` ran on the work as it is now. */
  readonly isVerificationCurrent: boolean;
}

export type CompletionStep =
  | { readonly _tag: "Prompt"; readonly text: string; readonly event: ResultEvent }
  | { readonly _tag: "Verify"; readonly plan: VerificationPlan };

const REMINDERS: Readonly<Record<Reminder, string>> = {
  report: "Your last reply had no text. Finish your task if work remains, and then write your report.",
  value: `You have not given a valid answer to the ${STRUCTURED_OUTPUT_TOOL} tool. Call it now; your turn fails without one.`,
};

export const makeResultProgress = (contract: ResultContract): ResultProgress => ({
  contract,
  text: EMPTY_REPORT_TEXT,
  reminders: [],
  attempts: [],
  isVerificationCurrent: false,
});

export const applyResultEvent = (progress: ResultProgress, event: ResultEvent): ResultProgress => {
  switch (event._tag) {
    case "ValueAccepted":
    case "ValueRejected":
      return { ...progress, submission: event };
    case "QuestionAsked":
      return { ...progress, question: [progress.question ?? [], event.question].flat().join("\n\n") };
    case "Reminded":
      return { ...progress, reminders: [...progress.reminders, event.reminder] };
    case "Verified":
      return { ...progress, attempts: [...progress.attempts, event.attempt], isVerificationCurrent: true };
    case "RepairRequested":
      return { ...progress, text: EMPTY_REPORT_TEXT, reminders: [], isVerificationCurrent: false };
  }
};

/** A steering message continues the run after a question. If the model then goes on working, it has its answer. */
export const applyReply = (progress: ResultProgress, reply: AssistantMessage): ResultProgress => ({
  ...progress,
  text: addReportMessage(progress.text, reply),
  question: reply.content.some(({ type }) => type === "toolCall") ? undefined : progress.question,
});

const findMissingPart = ({ contract, submission, text }: ResultProgress): Reminder | undefined => {
  if (contract.outputSchema) return submission?._tag === "ValueAccepted" ? undefined : "value";
  return text.parts.length === 0 ? "report" : undefined;
};

const formatRepairPrompt = ({ command, output }: VerificationAttempt, { contract, attempts }: ResultProgress): string =>
  [
    `Verification failed (attempt ${attempts.length} of ${MAX_VERIFICATION_ATTEMPTS}): ${command}`,
    output,
    "Fix the cause, and do not weaken the check. Then give your whole report again, because it replaces the last one.",
    ...(contract.outputSchema ? [`Call ${STRUCTURED_OUTPUT_TOOL} again if your answer changes.`] : []),
  ].join("\n\n");

/** For a turn whose model has stopped normally. Undefined if the turn is over. */
export const findCompletionStep = (progress: ResultProgress): CompletionStep | undefined => {
  const { contract, question, reminders, attempts } = progress;
  if (question !== undefined) return undefined;
  const reminder = findMissingPart(progress);
  if (reminder !== undefined) {
    if (reminders.includes(reminder)) return undefined;
    return { _tag: "Prompt", text: REMINDERS[reminder], event: { _tag: "Reminded", reminder } };
  }
  if (contract.verification === undefined) return undefined;
  if (!progress.isVerificationCurrent) return { _tag: "Verify", plan: contract.verification };
  const attempt = attempts.at(-1);
  return attempt?.status === "failed" && attempts.length < MAX_VERIFICATION_ATTEMPTS
    ? { _tag: "Prompt", text: formatRepairPrompt(attempt, progress), event: { _tag: "RepairRequested" } }
    : undefined;
};

const findVerificationError = ({ contract, attempts, isVerificationCurrent }: ResultProgress): string | undefined => {
  if (contract.verification === undefined) return undefined;
  const attempt = attempts.at(-1);
  if (attempt === undefined || !isVerificationCurrent) return "The turn ended before verifyCommand passed.";
  if (attempt.status === "passed") return undefined;
  const outcome = attempt.status === "blocked" ? "was not allowed to run" : `failed in ${attempts.length} attempts`;
  return `verifyCommand "${truncateLine(attempt.command, 200)}" ${outcome}:\n${attempt.output}`;
};

/** The end of a turn that no limit or provider error stopped. */
export const computeResultEnd = (progress: ResultProgress): TurnEnd => {
  const { question, submission } = progress;
  const answer = progress.text.parts.join("\n\n");
  if (question !== undefined) return { answer, question };
  const missingPart = findMissingPart(progress);
  if (missingPart === "report") return { error: "The turn ended without a report: its last message has no text." };
  if (missingPart === "value") {
    const cause =
      submission?._tag === "ValueRejected"
        ? `rejected. ${submission.reason}`
        : `never given: ${STRUCTURED_OUTPUT_TOOL} was not called.`;
    return { answer, error: `The value for outputSchema was ${cause}` };
  }
  const error = findVerificationError(progress);
  if (error !== undefined) return { answer, error };
  return submission?._tag === "ValueAccepted" ? { answer, structuredOutput: submission.value } : { answer };
};

export const getVerification = ({ attempts }: ResultProgress): Verification | undefined => {
  const attempt = attempts.at(-1);
  if (attempt === undefined) return undefined;
  const { output: _output, ...outcome } = attempt;
  return { ...outcome, attemptCount: attempts.length };
};
