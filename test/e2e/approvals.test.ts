import { describe, expect, test } from "vitest";
import {
  spawnInBackground,
  makeBashReply,
  delegate,
  runPi,
  sharePi,
  waitUntil,
  useFixture,
} from "../support/harness.ts";

/** A permission gate as users write them. The command selects the kind of dialog. */
const GATE = `import { writeFileSync } from "node:fs";
export default (pi) => pi.on("tool_call", async ({ toolName, input }, ctx) => {
  if (toolName !== "bash") return;
  if (input.command === "notify") return void ctx.ui.notify("Disk is full", "warning");
  if (input.command === "select") return { block: true, reason: await ctx.ui.select("Which way?", ["left", "right"]) };
  if (input.command === "input") return { block: true, reason: await ctx.ui.input("Why?") };
  const answer = ctx.ui.confirm("Run this?", input.command);
  writeFileSync("asked " + input.command, "");
  if (!(await answer)) return { block: true, reason: "The user said no." };
});`;
const agent = { "extensions/gate.js": GATE };

describe("with a UI", () => {
  const shared = sharePi({ agent });
  const scriptCommand = (command: string, role = "review") => {
    shared.model.on(`please ${command}`, makeBashReply(command), ({ results }) => `Result: ${results[0]}`);
    return [shared.pi, `please ${command}`, { role, description: `Task to ${command}` }] as const;
  };

  test.each([
    ["review", true],
    ["review", false],
    ["implement", true],
    ["implement", null],
  ])("a dialog from %s shows the subagent's name, and the answer %s is applied", async (role, answer) => {
    const file = `${role}-${answer}`;
    const call = delegate(...scriptCommand(`touch ${file}`, role));
    const dialog = await shared.pi.dialog();
    expect(dialog).toMatchObject({ method: "confirm", message: `touch ${file}` });
    expect(dialog.title).toMatch(new RegExp(`${role}[^]*Run this\\?`));
    dialog.answer(answer);

    const { details } = await call;
    expect(dialog.title).toContain(details.subagentId);
    expect(shared.fixture.exists(file)).toBe(answer === true);
    expect(details.report.includes("The user said no.")).toBe(answer !== true);
  });

  test.each(["select", "input"])("the answer to a %s is returned to the extension", async (method) => {
    const call = delegate(...scriptCommand(method));
    const dialog = await shared.pi.dialog();
    expect(dialog.method).toBe(method);
    dialog.answer("right");
    expect((await call).details.report).toBe("Result: right");
  });

  test("a notification reaches the user with the subagent's name", async () => {
    await delegate(...scriptCommand("notify"));
    await waitUntil(() => shared.pi.notifications().some((message) => /review.*Disk is full/.test(message)));
  });

  test("dialogs are shown one at a time, and that of a cancelled subagent is dismissed", async () => {
    const { pi, fixture } = shared;
    const first = await spawnInBackground(...scriptCommand("touch first"));
    const stale = await pi.dialog();
    const dialogCount = pi.dialogs().length;
    const second = await spawnInBackground(...scriptCommand("touch second"));
    await waitUntil(() => fixture.exists("asked touch second"));
    await pi.call("subagent_output", { subagentId: second });
    expect(pi.dialogs()).toHaveLength(dialogCount);

    expect((await pi.call("subagent_cancel", { subagentId: first })).details.status).toBe("cancelled");
    const next = await pi.dialog();
    expect(next).toMatchObject({ message: "touch second" });
    stale.answer(true);
    next.answer(true);
    await waitUntil(() => fixture.exists("second"));
    expect(fixture.exists("first")).toBe(false);
  });
});

test("with no UI, a confirmation is denied", async () => {
  const fixture = await useFixture({ agent });
  const echoResult = ({ results }: { results: string[] }) => results[0]!;
  fixture.model.on("go headless", { calls: [["spawn_subagent", { prompt: "touch it", role: "review" }]] }, echoResult);
  fixture.model.on("touch it", makeBashReply("touch forbidden"), echoResult);
  expect((await runPi(fixture, ["-p", "go headless"])).stdout).toContain("The user said no.");
  expect(fixture.exists("forbidden")).toBe(false);
});
