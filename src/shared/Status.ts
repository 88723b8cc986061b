export const STATUSES = ["queued", "running", "completed", "needs_input", "failed", "cancelled"] as const;

export interface HasStatus {
  readonly status: (typeof STATUSES)[number];
}

interface LabeledRun extends HasStatus {
  readonly limit?: string | undefined;
  readonly findingsPath?: string | undefined;
}

export const isSettled = ({ status }: HasStatus): boolean => status !== "queued" && status !== "running";

/** Whether the turn ended normally: with its result, or with a question. */
export const hasEndedNormally = ({ status }: HasStatus): boolean => status === "completed" || status === "needs_input";

/** A research run has its own labels for the settled statuses. */
export const getStatusLabel = (run: LabeledRun): string => {
  if (run.findingsPath === undefined || !isSettled(run) || run.status === "needs_input") return run.status;
  if (run.status === "completed") return "succeeded";
  if (run.status === "cancelled") return "aborted";
  return run.limit === "wallClock" ? "terminated" : "failed";
};

/** The status that a batch takes from the tasks that did not complete. */
export const findIncompleteStatus = (statuses: ReadonlyArray<string>): HasStatus["status"] | undefined =>
  (["failed", "cancelled", "needs_input"] as const).find((status) => statuses.includes(status));
