// Why a turn did not complete, and the call that continues it.
import { isSettled } from "../../shared/Status.ts";
import type { Batch } from "../Batch.ts";
import type { Canceller, Run } from "../Run.ts";

const CONTINUE_TASK = "Continue.";

const CANCELLER_LABELS: Readonly<Record<Canceller, string>> = {
  user: "by the user",
  escape: "by the user, with Esc or by leaving the session",
  parent: "by the parent",
  shutdown: "by a shutdown: Pi quit or left the conversation",
};

/** Starts with a space. Empty if `run` was not cancelled. */
export const formatCanceller = ({ cancelledBy }: Run): string =>
  cancelledBy === undefined ? "" : ` ${CANCELLER_LABELS[cancelledBy]}`;

/** Names the role, because `resumeFrom` alone would continue in the read-only default role. */
export const formatResumeCall = ({ subagentId, role }: Run, prompt = CONTINUE_TASK): string =>
  `spawn_subagent ${JSON.stringify({ resumeFrom: subagentId, role, prompt })}`;

const formatFollowUpCall = ({ subagentId }: Run, task: string): string =>
  `subagent_followup ${JSON.stringify({ subagentId, task })}`;

/** A model must not undo the user's own decision to stop the work. */
const formatInstruction = (verb: string, runs: ReadonlyArray<Run>, call: string): string =>
  runs.some(({ cancelledBy }) => cancelledBy === "user" || cancelledBy === "escape")
    ? `To ${verb}, if the user asks for it: ${call}`
    : `To ${verb}: ${call}`;

/** The call that answers the question of `run`. */
export const formatAnswerCall = (run: Run): string =>
  run.reusable ? formatFollowUpCall(run, "<answer>") : formatResumeCall(run, "<answer>");

/** A follow-up that the model never answered may not be in the transcript, where "Continue." would mean an earlier task. */
const getContinueTask = ({ turn, toolCallCount, usage }: Run): string =>
  turn > 1 && toolCallCount === 0 && usage.output === 0 ? "<the same task>" : CONTINUE_TASK;

/** Empty unless `run` asked a question, or failed or was cancelled and a call can continue it. */
export const formatContinueHint = (run: Run): Array<string> => {
  if (run.status === "needs_input") return [`To answer: ${formatAnswerCall(run)}`];
  if (run.status !== "failed" && run.status !== "cancelled") return [];
  if (run.reusable) return [formatInstruction("continue", [run], formatFollowUpCall(run, getContinueTask(run)))];
  const hasTranscript = run.startedAt !== undefined || run.turn > 1;
  return hasTranscript ? [formatInstruction("continue", [run], formatResumeCall(run, getContinueTask(run)))] : [];
};

/** Empty while `batch` is running, and if it completed. */
export const formatRetryHint = ({ batchId, mode, status, tasks }: Batch): Array<string> => {
  if (!isSettled({ status }) || status === "completed") return [];
  const runs = tasks.flatMap(({ result }) => result ?? []);
  const call = `multi_task ${JSON.stringify({ action: "retry", batchId })}`;
  const answerHints = runs.filter((run) => run.status === "needs_input").flatMap(formatContinueHint);
  if (status !== "needs_input") return [...answerHints, formatInstruction("retry what did not complete", runs, call)];
  return mode === "chain" ? [...answerHints, `Then, to run the remaining steps: ${call}`] : answerHints;
};
