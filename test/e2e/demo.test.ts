import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, runCommand, waitUntil, useFixture } from "../support/harness.ts";

const DEMO = join(ROOT, "scripts/demo.ts");

test("without a terminal, the demo undoes one task of three, and does not modify the user's home directory", async () => {
  const fixture = await useFixture();
  const initialFiles = readdirSync(fixture.home, { recursive: true });
  const { code, stdout, stderr } = await runCommand(fixture, process.execPath, [DEMO]);

  expect(code, stderr).toBe(0);
  expect(stdout).toContain("The model in this demo is scripted.");
  expect(stdout).toContain("3 of 3 completed");
  expect(stdout).toContain("-timeout = 45");
  expect(stdout.slice(stdout.indexOf("[bash]"))).toMatch(
    /M docs\/usage.md[^]*M src\/log.js[^]*timeout = 45[^]*Untracked notes/,
  );
  expect(readdirSync(fixture.home, { recursive: true })).toEqual(initialFiles);
  expect(fixture.model.requests).toEqual([]);
});

test("in a terminal, the demo opens Pi's interface", async () => {
  const fixture = await useFixture();
  const runTmux = (...args: string[]) => runCommand(fixture, "tmux", ["-S", join(fixture.root, "tmux"), ...args]);
  await runTmux("new-session", "-d", "-x", "120", "-y", "50", process.execPath, DEMO);
  const captureScreen = async () => (await runTmux("capture-pane", "-p", "-S", "-500")).stdout;

  await waitUntil(async () => (await captureScreen()).includes("Ctrl+D exits the demo"));
  expect(await captureScreen()).toMatch(/Undid the changes[^]*The model in this demo is scripted/);
  await runTmux("send-keys", "C-d");
  await waitUntil(async () => (await runTmux("has-session")).code !== 0);
});
