import * as Effect from "effect/Effect";
import { describe, expect, test } from "vitest";
import { Changes } from "../../services/Changes.ts";
import { callMultiTask, getToolResults, makeCallReply, makeTask, makeWriteCall } from "../support/batches.ts";
import { delegate, makeBashReply, makeLatch, runMing, sharePi, usePi } from "../support/harness.ts";
import { makeStoreLayer } from "../support/storeLayer.ts";

const STAMP_EXTENSION = `
  import { writeFileSync } from "node:fs";
  export default (pi) => pi.registerTool({
    name: "stamp", label: "Stamp", description: "Writes a file.", parameters: { type: "object" },
    execute: async (id, input, signal, onUpdate, ctx) => {
      writeFileSync(ctx.cwd + "/stamp.txt", "stamped\\n");
      return { content: [{ type: "text", text: "Stamped." }], details: {} };
    },
  });`;

describe("without the sandbox", () => {
  const shared = sharePi({
    subagents: { sandbox: "off" },
    project: { "a/x.txt": "x\n", "b/y.txt": "y\n" },
    agent: {
      "extensions/stamp.ts": STAMP_EXTENSION,
      "agents/stamper.md": "---\nname: stamper\ndescription: Stamps\ntools: read, stamp\n---\nStamp.\n",
    },
  });

  test("a write to a sibling's claim is named in the command's result and on the batch's first line", async () => {
    const { pi, model } = shared;
    model.on("[stray]", makeBashReply("echo overwritten > b/y.txt"), "Done.");
    model.on("[owner]", { after: model.waitForRequest("[stray]", 2), text: "Done." });
    const { text, details } = await callMultiTask(pi, "run", {
      tasks: [makeTask("stray", "a"), makeTask("owner", "b")],
    });
    expect(getToolResults(model, "[stray]")[0]).toMatch(/outside your write scope.*b\/y\.txt/);
    expect(text.split("\n")[0]).toBe("Batch completed: 2 of 2 completed. Wrote out of scope: stray.");
    expect(details.tasks.map(({ result }) => result!.receipt)).toMatchObject([
      { changed: [{ path: "b/y.txt" }], outOfScope: ["b/y.txt"] },
      { changed: [], unattributed: [] },
    ]);
  });

  test("a role whose only writing tool is an extension's has a receipt", async () => {
    const { pi, model } = shared;
    model.on("[stamp]", makeCallReply(["stamp", {}]), "Done.");
    expect((await delegate(pi, "[stamp]", { role: "stamper" })).text).toContain("Files changed: stamp.txt (added)");
  });

  test("leaves a change unattributed while the user's `!` command runs", async () => {
    const { pi, model, fixture } = shared;
    const command =
      "until test -e started; do sleep 0.02; done; touch user.txt; until test -e ended; do sleep 0.02; done";
    const userCommand = pi.send({ type: "bash", command });
    await pi.state();
    model.on("[overlap]", makeBashReply("touch started; until test -e user.txt; do sleep 0.02; done"), "Done.");
    const { receipt } = (await delegate(pi, "[overlap]", { role: "implement" })).details;
    fixture.write({ ended: "" });
    await userCommand;
    expect(receipt).toMatchObject({ changed: [], unattributed: ["started", "user.txt"] });
  });

  test("omits a file that the user saves while the model thinks, and a command that later passed", async () => {
    const { pi, model, fixture } = shared;
    const latch = makeLatch();
    const check = makeBashReply("test -e saved.txt");
    model.on("[review]", check, { ...check, after: latch }, "Done.");
    const result = delegate(pi, "[review]", { role: "review" });
    await model.waitForRequest("[review]", 2);
    fixture.write({ "saved.txt": "mine\n" });
    latch.open();
    expect((await result).details.receipt).toMatchObject({ changed: [], unattributed: [], failedCommands: [] });
  });
});

test("a run whose Pi was killed has a receipt and a diff", async () => {
  const { pi, model, fixture } = await usePi({ project: { "a.txt": "a\n" } });
  model.on("[killed]", makeCallReply(makeWriteCall("new.txt")), makeBashReply("echo b >> a.txt"), { hang: true });
  const { subagentId } = (await delegate(pi, "[killed]", { role: "implement", background: true })).details;
  await model.waitForRequest("[killed]", 3);
  await pi.kill();
  const { stdout } = await runMing(fixture, ["show", subagentId]);
  expect(stdout).toMatch(
    /Files changed: a\.txt \(modified\), new\.txt \(added\)\n(.*\n)?- Not seen: The process exited/,
  );
  const diff = Changes.use((changes) => changes.getDiff({ id: subagentId }));
  const { patch } = await Effect.runPromise(Effect.provide(diff, makeStoreLayer(fixture)));
  expect(patch).toMatch(/ a\n\+b\n.*\+written/s);
});
