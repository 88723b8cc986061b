import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { type Pi, restartPi, usePi } from "../support/harness.ts";
import { makeSpawnCall, useScreen } from "../support/screen.ts";

const runCommand = async (pi: Pi, args: string) => {
  await pi.prompt(`/subagents ${args}`);
  return pi.notifications().at(-1)!;
};

test("snapshot, tail, kill and prune work in RPC mode", async () => {
  const { pi, model } = await usePi();
  expect(await runCommand(pi, "")).toBe("This conversation has no subagents.");
  model.on("Brief of quick", { calls: [["read", { path: "README.md" }]] }, "The quick report.");
  model.on("Brief of slow", { hang: true });
  const quick = (await pi.call(...makeSpawnCall("quick"))).details;
  const slow = (await pi.call(...makeSpawnCall("slow", { background: true }))).details;
  await model.waitForRequest("Brief of slow");

  expect((await runCommand(pi, "snapshot")).split("\n")).toEqual([
    expect.stringMatching(`^${slow.subagentId} · running · .* · slow · `),
    expect.stringMatching(`^${quick.subagentId} · completed · .* idle · explore · quick · 2.2k tokens`),
  ]);
  expect(await runCommand(pi, `TAIL  ${quick.subagentId.slice(0, 7).toUpperCase()}`)).toMatch(
    /read README.md[^]*The quick report/,
  );

  expect(await runCommand(pi, "prune")).toMatch(/still running[^]*waiting for a follow-up/);
  expect(await runCommand(pi, `kill ${quick.subagentId}`)).toBe(`Terminated ${quick.subagentId}.`);
  expect(await runCommand(pi, `kill ${quick.subagentId}`)).toContain("already ended");
  expect(await runCommand(pi, "prune")).toContain("Deleted 1 record.");
  expect([existsSync(quick.runDir), existsSync(slow.runDir)]).toEqual([false, true]);

  await runCommand(pi, `kill ${slow.subagentId}`);
  expect(await runCommand(pi, "snapshot")).toContain(`${slow.subagentId} · cancelled`);
});

test("prune keeps a result that the main agent has not read", async () => {
  const { pi, model, fixture } = await usePi();
  model.on("Brief of slow", { hang: true });
  const { runDir } = (await pi.call(...makeSpawnCall("slow", { background: true }))).details;
  await model.waitForRequest("Brief of slow");
  expect(await runCommand(await restartPi(fixture, pi), "prune")).toContain("has not been read");
  expect(existsSync(runDir)).toBe(true);
});

test("help lists the subcommands, an invalid one shows the usage, and an unknown id the closest match", async () => {
  const { pi } = await usePi();
  const { subagentId } = (await pi.call(...makeSpawnCall("one"))).details;
  const helpLines = (await runCommand(pi, "help")).split("\n").slice(1);
  expect(helpLines.map((line) => line.trim().split(" ")[0])).toEqual([
    "run",
    "kill",
    "tail",
    "diff",
    "undo",
    "apply",
    "discard",
    "prune",
    "snapshot",
    "help",
  ]);
  for (const commandLine of ["stop", "kill", "tail a b", "prune all", "constructor"]) {
    expect(await runCommand(pi, commandLine)).toContain(
      "Usage: /subagents [run <role> <task> | kill <id> | tail <id> | diff <id> | undo <id> | apply <id> | discard <id> | prune | snapshot | help]",
    );
  }
  expect(await runCommand(pi, `kill ${subagentId.slice(0, 7)}z`)).toContain(`Did you mean ${subagentId}?`);
  expect(await runCommand(pi, "tail ../..")).toContain('No stored run has the id "../.."');
});

test("subcommands and ids complete", async () => {
  const { screen } = await useScreen();
  await screen.callTools(makeSpawnCall("the only one"));
  const id = /\$[\d.]+ · (\w{8})/.exec(await screen.waitForText("Task took"))![1]!;
  await screen.type("/subagents ki");
  await screen.waitForText("Terminate a subagent");
  await screen.type("ll ");
  await screen.waitForText(new RegExp(`${id} +completed · the only one`));
  await screen.press("Tab");
  await screen.waitForText(`/subagents kill ${id}`);
  await screen.press("Enter");
  await screen.waitForText(`Terminated ${id}.`);
  await screen.waitForAbsence("subagent 1 idle");
});
