import { parseThinkingSuffix } from "../roles/Role.ts";
import type { SpawnRequest } from "../SpawnRequest.ts";
import type { Step } from "./ToolSchemas.ts";

/** The fields of a task or a step replace those of the whole call, and so does the thinking suffix of its `model`. */
export const toStepRequest = (step: typeof Step.Type, defaults: Partial<SpawnRequest>): SpawnRequest => ({
  ...defaults,
  role: step.agent,
  prompt: step.task,
  cwd: step.cwd ?? defaults.cwd,
  model: step.model ?? defaults.model,
  thinking: parseThinkingSuffix(step.model ?? "").thinking === undefined ? defaults.thinking : undefined,
});
