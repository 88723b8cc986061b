// Builders for batch tasks, and for replies that change files.
import type { Batch } from "../../src/domain/Batch.ts";
import type { Call, Model, Reply } from "./model.ts";
import type { Pi } from "./pi.ts";

/** A task whose prompt is its id in brackets, so that `model.on("[id]")` scripts it. */
export const makeTask = (id: string, ...paths: string[]) => ({ id, task: `[${id}]`, paths });
export const makeSearchTask = (id: string, ...paths: string[]) => ({ ...makeTask(id, ...paths), kind: "research" });

export const callMultiTask = (pi: Pi, action: string, args: object) =>
  pi.call<Batch>("multi_task", { action, ...args });

export const getStatuses = ({ tasks }: Batch) => tasks.map(({ status }) => status);

export const makeWriteCall = (path: string, content = "written\n"): Call => ["write", { path, content }];
export const makeCallReply = (...calls: Call[]): Reply => ({ calls });

/** The tool results that the subagent whose prompt contains `marker` has seen so far. */
export const getToolResults = (model: Model, marker: string) => model.getRequests(marker).at(-1)!.results;
