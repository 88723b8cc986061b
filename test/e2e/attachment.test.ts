// How the start-up entry loads the core.
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, startPi, useFixture, usePi } from "../support/harness.ts";

test("ming:spawn replies { ok: false } when the core fails to load", async () => {
  const caller = `export default (pi) => pi.registerCommand("spawn", { handler: async (_, { ui }) => {
    pi.events.emit("ming:spawn", { prompt: "task", reply: () => { throw new Error("failing callback"); } });
    ui.notify(JSON.stringify(await new Promise((reply) => pi.events.emit("ming:spawn", { prompt: "task", reply }))));
  } });`;
  const fixture = await useFixture({ packages: [], agent: { "extensions/caller.ts": caller } });
  const bundleDirectory = join(fixture.root, "dist");
  for (const fileName of ["extension.ts", "startup.js"])
    cpSync(join(ROOT, "dist", fileName), join(bundleDirectory, fileName));
  writeFileSync(join(bundleDirectory, "core.js"), 'throw new Error("corrupt bundle");');

  const pi = await startPi(fixture, { args: ["-e", join(bundleDirectory, "extension.ts")] });
  await pi.prompt("/spawn");
  expect(pi.notifications().map((text): unknown => JSON.parse(text))).toEqual([
    { ok: false, error: expect.stringContaining("corrupt bundle") },
  ]);
  expect(await pi.quit()).toBe(0);
  expect(pi.getEvents("extension_error")).toEqual([]);
});

test("a configuration file with comments selects the declared tools", async () => {
  const config = '// Only search.\n{ "subagents": { "tools": ["repo_search"], }, }';
  const { pi, model } = await usePi({ agent: { "ming-core.json": config } });
  await pi.prompt("Hello.");
  expect(model.requests[0]!.tools).toContain("repo_search");
  expect(model.requests[0]!.tools).not.toContain("spawn_subagent");
});
