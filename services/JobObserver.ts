import * as Context from "effect/Context";
import type { Job } from "./Subagents.ts";

/** Called with each job that the current fiber starts, also if an interruption then keeps the job from being returned. */
export const JobObserver = Context.Reference<(job: Job<unknown>) => void>("ming/JobObserver", {
  defaultValue: () => () => {},
});
