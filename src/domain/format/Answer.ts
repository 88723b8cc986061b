// The parts of a result that the subagent wrote, and the warnings about them. Results, cards and the CLI share these.
// The start-up entry imports this file, so it must not import Effect.
import { formatList, truncateLine } from "../../shared/Text.ts";
import type { Run, RunResult } from "../Run.ts";

const MAX_LISTED_CITATIONS = 20;

/** The prose comes last, so that it is the first to be truncated. */
export const formatAnswer = ({ question, structuredOutput, report }: RunResult): string =>
  [
    ...(question === undefined ? [] : [`Question: ${question}`]),
    ...(structuredOutput === undefined ? [] : [`Structured output:\n${JSON.stringify(structuredOutput)}`]),
    ...(report === "" ? [] : [report]),
  ].join("\n\n");

/** What happened during the turn that may affect its report. */
export const formatTurnWarnings = (run: Run): Array<string> => {
  const { limit, error, modelSwitches = [], workerExit, invalidCitations = [], isUngrounded } = run;
  const citations = invalidCitations.map(({ citation, lineCount }) =>
    lineCount === undefined ? `${citation} (no such file)` : `${citation} (the file ends at line ${lineCount})`,
  );
  return [
    // The error of a stopped turn names the limit.
    ...(limit !== undefined && error === undefined
      ? [`It was told to wrap up near its ${limit} limit, so the work may be incomplete.`]
      : []),
    ...modelSwitches.map(({ from, to, cause }) => `Model switched from ${from} to ${to} (${cause}).`),
    ...(workerExit === undefined ? [] : [`It continued in a new worker after this: ${truncateLine(workerExit, 300)}`]),
    ...(citations.length > 0 ? [`Citations that do not exist: ${formatList(citations, MAX_LISTED_CITATIONS)}`] : []),
    ...(isUngrounded ? ["This search report was written without one tool call, so no file was read for it."] : []),
  ];
};
