// Scripts a subagent's tool calls, for tests of what the user's extensions do to them.
import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { type Call, delegate, type PiFixture, type Step } from "./harness.ts";
import { waitUntilNotified } from "./research.ts";

type CallStep = Call | Extract<Step, (...args: never) => unknown>;

/** Scripts one reply for each step, and returns the prompt that selects them. */
function scriptCalls({ model }: PiFixture, steps: ReadonlyArray<CallStep>) {
  // A notice quotes the first 60 characters to the parent, which must not match the script.
  const prompt = `${"Make the scripted calls. ".repeat(3)}Task ${randomUUID()}.`;
  const replies = steps.map((step): Step => (typeof step === "function" ? step : { calls: [step] }));
  model.on(prompt, ...([...replies, "Done."] as [Step]));
  return prompt;
}

/** Returns the result of `spawn_subagent`, and the subagent's last request, which holds every tool result. */
export async function runInSubagent(piFixture: PiFixture, spawnOptions: object, steps: ReadonlyArray<CallStep>) {
  const prompt = scriptCalls(piFixture, steps);
  const result = await delegate(piFixture.pi, prompt, spawnOptions);
  expect(result.text).toContain("Done.");
  return { result, ...piFixture.model.getRequests(prompt).at(-1)! };
}

/** The same for `research`, which runs in the background. `started` is the tool's own result. */
export async function runResearch(piFixture: PiFixture, options: object, steps: ReadonlyArray<CallStep>) {
  const { pi, model } = piFixture;
  const task = scriptCalls(piFixture, steps);
  const started = await pi.call("research", { task, ...options });
  await waitUntilNotified(pi, started.details.subagentId);
  const result = await pi.call("subagent_output", { subagentId: started.details.subagentId });
  return { started, result, ...model.getRequests(task).at(-1)! };
}

/** A step that writes the first output file that the task prompt names. */
export const writeOutput =
  (content: string): CallStep =>
  ({ prompts }) => ({ calls: [["write", { path: /^- (.+) \(required\)/m.exec(prompts[0]!)![1]!, content }]] });
