import { dirname } from "node:path";
import { expect, test } from "vitest";
import { makeLatch, runMing, MING_CLI, useFixture, type FixtureOptions } from "../support/harness.ts";
import { startTmux } from "../support/tmux.ts";

const APPROVAL_EXTENSION = `export default (pi) => pi.on("tool_call", async (call, ctx) =>
  (await ctx.ui.confirm("Allow it?", call.input.path)) ? undefined : { block: true, reason: "Denied by the user." });`;

async function startShell(options?: FixtureOptions, columns = 100) {
  const fixture = await useFixture(options);
  fixture.env.PATH += `:${dirname(MING_CLI)}`;
  const screen = await startTmux(fixture, { columns, shell: true });
  const submitLine = (line: string) => screen.type(`${line}\r`);
  return { fixture, model: fixture.model, screen, submitLine };
}

const makeReadReply = (path: string) => ({ calls: [["read", { path }]] as const });

test("progress is redrawn in place at any width, and is erased at the end", async () => {
  const { model, screen, submitLine } = await startShell({}, 40);
  const replyLatch = makeLatch();
  model.on("长", makeReadReply("README.md"), { after: replyLatch, text: "The report." });
  await submitLine(`NO_COLOR=1 ming.js run ${"长".repeat(30)}; echo status $?`);
  const firstStatus = /running · \S+/.exec(await screen.waitForText("running", "read README.md"))![0];
  expect(
    (await screen.waitForScreen((text) => text.includes("running") && !text.includes(firstStatus))).match(/running/g),
  ).toHaveLength(1);
  expect(await screen.captureWithColors()).not.toContain("\x1b");
  replyLatch.open();
  expect(await screen.waitForText("The report.", "status 0")).not.toMatch(/running|read README/);
});

test("an extension's dialogs are shown on the terminal, also when the prompt is piped in", async () => {
  const { model, screen, submitLine } = await startShell({
    agent: { "extensions/gate.js": APPROVAL_EXTENSION },
    project: { "a.txt": "alpha", "b.txt": "beta" },
  });
  model.on("both", makeReadReply("a.txt"), makeReadReply("b.txt"), ({ results }) => results.join(" | "));
  await submitLine("echo both | ming.js run; echo status $?");
  await screen.waitForText(/explore.*Allow it\?\na\.txt\n.*\[y\/N\]/);
  await submitLine("y");
  await screen.waitForText(/b\.txt\n.*\[y\/N\]/);
  await submitLine("");
  await screen.waitForText("alpha | Denied by the user.", "status 0");
});

test("without a terminal, dialogs are denied", async () => {
  const fixture = await useFixture({ agent: { "extensions/gate.js": APPROVAL_EXTENSION } });
  fixture.model.on("one", makeReadReply("README.md"), ({ results }) => results[0]!);
  expect((await runMing(fixture, ["run", "one"], { input: "y\n" })).stdout).toBe("Denied by the user.\n");
});

test("Ctrl+C closes an open dialog and cancels the run", async () => {
  const { model, screen, submitLine } = await startShell({ agent: { "extensions/gate.js": APPROVAL_EXTENSION } });
  model.on("one", { text: "So far.", ...makeReadReply("README.md") });
  await submitLine("ming.js run one");
  await screen.waitForText("[y/N]");
  await screen.press("C-c");
  await screen.waitForText("So far.", "cancelled", "--resume-from");
  await submitLine("echo status $?");
  await screen.waitForText("status 130");
});

test("the project's trust decision is requested once, and stored", async () => {
  const { fixture, screen, submitLine } = await startShell({
    project: { ".pi/agents/local.md": "The project's own." },
  });
  await submitLine("ming.js run --role local hello; echo status $?");
  await screen.waitForText("Trust this project", "[y/N]");
  await submitLine("yes");
  await screen.waitForText("status 0");
  expect((await runMing(fixture, ["run", "--role", "local", "again"])).code).toBe(0);
});
