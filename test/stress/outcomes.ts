// The invariant that a turn completes unless it was cancelled, its parent died, or the model could never answer.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Run } from "../../src/domain/Run.ts";
import type { StoredRequest } from "../../src/domain/StoredRequest.ts";
import type { Call } from "../support/model.ts";
import { type Counters, incrementCounter } from "./counters.ts";
import { canComplete, parseJob } from "./workload.ts";

/** The job of the latest turn of `run`, if one of `calls` started that turn. */
function findJob(run: Run, calls: Call[]) {
  const followUp = calls.find(([, args]) => "subagentId" in args && args.subagentId === run.subagentId);
  if (followUp) return parseJob(JSON.stringify(followUp));
  const { request } = JSON.parse(readFileSync(join(run.runDir, "request.json"), "utf8")) as StoredRequest;
  const job = parseJob(request.prompt);
  return JSON.stringify(calls).includes(`job-${job.jobId}:`) ? job : undefined;
}

interface OutcomeOptions {
  calls: Call[];
  fault: string;
  /** Whether the step's fault may have cancelled any of `runs`. */
  mayBeCancelled: boolean;
  counters: Counters;
}

/** `runs` are those that started a turn in the step. */
export function checkOutcomes(runs: Run[], { calls, fault, mayBeCancelled, counters }: OutcomeOptions) {
  for (const run of runs) {
    const job = findJob(run, calls);
    if (!job || !canComplete(job.behavior) || (mayBeCancelled && run.status === "cancelled")) continue;
    const subject = `${run.subagentId} (job-${job.jobId}:${job.behavior}, fault: ${fault})`;
    assert.equal(run.status, "completed", `${subject} is ${run.status}: ${run.error}`);
    if (job.behavior === "outage") assert(run.modelSwitches?.length, `${subject} names no switch of model`);
    incrementCounter(counters, "turns that had to complete, and did");
    incrementCounter(counters, "turns that survived a 429", Number(job.behavior === "429"));
    incrementCounter(counters, "turns that survived their worker", Number(run.workerExit !== undefined));
    incrementCounter(counters, "turns that used a fallback model", Number(run.modelSwitches !== undefined));
  }
}
