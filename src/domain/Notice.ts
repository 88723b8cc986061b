import type { Batch } from "./Batch.ts";
import type { Run } from "./Run.ts";
import { getStatusLabel } from "../shared/Status.ts";
import { truncateLine } from "../shared/Text.ts";

/** A notice carries ids and states, never a report. */
export type Notice =
  | {
      readonly _tag: "Subagent";
      readonly subagentId: string;
      readonly turn: number;
      readonly role: string;
      readonly description: string;
      readonly status: string;
      readonly findingsPath?: string | undefined;
      readonly reportPath?: string | undefined;
    }
  | {
      readonly _tag: "Batch";
      readonly batchId: string;
      readonly status: string;
      readonly tasks: ReadonlyArray<{
        readonly id: string;
        readonly status: string;
        readonly subagentId?: string | undefined;
        readonly turn?: number | undefined;
        readonly description?: string | undefined;
      }>;
    };

/** The `customType` of the message that carries notices. Its `details` is `{ notices }`. */
export const NOTICE_TYPE = "subagent-complete";

/** Identifies the notice of one turn. A batch's notice is identified by its `batchId`. */
export const formatTurnKey = ({ subagentId, turn }: Pick<Run, "subagentId" | "turn">): string =>
  `${subagentId}/${turn}`;

export const toRunNotice = (run: Run): Notice => ({
  _tag: "Subagent",
  subagentId: run.subagentId,
  turn: run.turn,
  role: run.role,
  description: run.description,
  status: getStatusLabel(run),
  findingsPath: run.findingsPath,
  reportPath: run.reportPath,
});

export const toBatchNotice = (batch: Batch): Notice => ({
  _tag: "Batch",
  batchId: batch.batchId,
  status: batch.status,
  tasks: batch.tasks.map(({ id, status, result }) => ({
    id,
    status,
    subagentId: result?.subagentId,
    turn: result?.turn,
    description: result?.description,
  })),
});

const formatNotice = (notice: Notice, hasOutputTool: boolean): string => {
  if (notice._tag === "Batch") {
    const tasks = notice.tasks
      .map(({ id, status, description = id }) => {
        const label = description === truncateLine(id, 60) ? description : `${id} ${JSON.stringify(description)}`;
        return `${label}: ${status}`;
      })
      .join(", ");
    return `Batch ${notice.status} (${tasks}). batchId: ${notice.batchId}. Call multi_task with action "collect", then combine the results and check the project as a whole.`;
  }
  const readHint =
    hasOutputTool || notice.reportPath === undefined
      ? "Call subagent_output to read its report."
      : `Its report is in ${notice.reportPath}`;
  const description = JSON.stringify(notice.description);
  return notice.findingsPath === undefined
    ? `Subagent ${notice.status} (${notice.role}): ${description}. subagentId: ${notice.subagentId}. ${readHint}`
    : `Research ${notice.status}: ${description}. subagentId: ${notice.subagentId}. Findings: ${notice.findingsPath}\n${readHint}`;
};

/** Without `subagent_output`, the model is told where the report is. */
export const formatNotices = (notices: ReadonlyArray<Notice>, hasOutputTool: boolean): string =>
  [`[${NOTICE_TYPE}]`, ...notices.map((notice) => formatNotice(notice, hasOutputTool))].join("\n");
