// The parent can read a result, or gets the reason why it cannot.
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { spawnInBackground, makeBashReply, delegate, sharePi, usePi } from "../support/harness.ts";

const shared = sharePi({
  subagents: { keepOpen: false },
  project: { ".pi/settings.json": { shellCommandPrefix: "export FROM=project" }, "src/a.txt": "a" },
  args: ["--approve"],
});

test("a run that was pruned during the session reads as expired, not as an empty report", async () => {
  const { pi } = shared;
  const { subagentId, runDir } = (await delegate(pi, "Look.")).details;
  rmSync(runDir, { recursive: true });
  expect(await pi.call("subagent_output", { subagentId })).toMatchObject({
    isError: true,
    text: expect.stringContaining("expired"),
  });
});

test("without subagent_output, the notice gives the report's path", async () => {
  const { pi, model, fixture } = await usePi({ subagents: { tools: ["spawn_subagent"] } });
  model.on("[task]", "The report.");
  await spawnInBackground(pi, "[task]");
  const { prompts } = await model.waitForRequest("subagent-complete");
  expect(fixture.read(/Its report is in (.*)/.exec(prompts.at(-1)!)![1]!)).toBe("The report.");
});

test("a result says so when only a part of a model's name matched", async () => {
  const { pi } = shared;
  const { text, details } = await pi.call("subagent", { agent: "plan", task: "Look.", input: '{"model":"think"}' });
  expect([details.model, text]).toEqual([
    "scripted/thinker",
    expect.stringContaining("taken to mean scripted/thinker"),
  ]);
});

test("a cwd inside a trusted project keeps the project's Pi settings", async () => {
  const { pi, model } = shared;
  model.on("[task]", makeBashReply("echo $FROM"), ({ results }) => results[0]!);
  expect((await delegate(pi, "[task]", { role: "review", cwd: "src" })).details.report.trim()).toBe("project");
});
