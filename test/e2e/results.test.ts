import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Batch } from "../../src/domain/Batch.ts";
import {
  delegate,
  listStoredIds,
  makeBashReply,
  MING_CLI,
  type Reply,
  ROOT,
  runCommand,
  runMing,
  sharePi,
  spawnInBackground,
  waitUntil,
  writeFiles,
} from "../support/harness.ts";

const EXAMPLES = join(ROOT, "docs/examples");
const SCHEMA = { type: "object", properties: { isValid: { type: "boolean" } }, required: ["isValid"] };
const outputSchema = JSON.stringify(SCHEMA);

const makeValueReply = (value: object, text?: string): Reply => ({ text, calls: [["structured_output", value]] });
const makeQuestionReply = (message: string): Reply => ({ calls: [["contact_supervisor", { message }]] });
const makeWriteReply = (path: string, content = "x"): Reply => ({ calls: [["write", { path, content }]] });

const shared = sharePi({
  project: { "src/a.ts": "one\ntwo\n", "src/old.ts": "old\n" },
  settings: { defaultTools: ["read", "bash", "edit", "write", "codemode"] },
  agent: {
    "agents/judge.md": `---\noutputSchema: ${outputSchema}\ntools: read, contact_supervisor\npermission: { "*": deny }\n---\nJudge.`,
    "agents/editor.md": "---\ncapability: read-write\ngate: test -f edited.txt\n---\nEdit.",
    "agents/no-shell.md": "---\ncapability: read-write\ndisallowedTools: bash\n---\nEdit.",
    "agents/filer.md": "---\noutputs:\n  - name: verdict.json\n    required: true\n---\nFile.",
  },
});

describe("a structured answer", () => {
  test("is validated without conversion, retried, and returned beside the prose", async () => {
    const { pi, model } = shared;
    model.on("[retry]", makeValueReply({ isValid: null }), makeValueReply({ isValid: false }, "It is broken."), "");
    const { text, details } = await delegate(pi, "[retry]", { outputSchema: SCHEMA });
    expect(model.getRequests("[retry]")[1]!.results[0]).toContain("/isValid: expected boolean");
    expect(details).toMatchObject({
      status: "completed",
      structuredOutput: { isValid: false },
      report: "It is broken.",
    });
    expect(text).toContain('{"isValid":false}');
  });

  test.each([
    ["never given", "Prose only."],
    ["rejected", makeValueReply({})],
  ])("fails the turn after one reminder if it was %s", async (cause, firstReply) => {
    const { pi, model } = shared;
    model.on(`[${cause}]`, firstReply, "Prose only.");
    const { isError, details } = await delegate(pi, `[${cause}]`, { outputSchema });
    expect([isError, details.structuredOutput]).toEqual([true, undefined]);
    expect(details).toMatchObject({ error: expect.stringContaining(cause), report: "Prose only." });
    expect(model.getRequests(`[${cause}]`).at(-1)!.prompts).toHaveLength(2);
  });

  test("can be a list with a local $ref, sent as a JSON string", async () => {
    const schema = { type: "array", items: { $ref: "#/$defs/id" }, $defs: { id: { type: "integer" } } };
    shared.model.on("[list]", makeValueReply({ value: "[1,2]" }), "Done.");
    const { details } = await delegate(shared.pi, "[list]", { outputSchema: JSON.stringify(schema) });
    expect(details.structuredOutput).toEqual([1, 2]);
  });

  test("of a role reaches a chain's next step, and is not carried into a follow-up", async () => {
    const { pi, model } = shared;
    model.on("[judge]", makeValueReply({ isValid: true }), "Judged.");
    const chain = [
      { agent: "judge", task: "[judge]" },
      { agent: "plan", task: "[next] {previous}" },
    ];
    const { details } = await pi.call<Batch>("subagent", { chain });
    expect(model.getRequests("[next]")[0]!.prompts[0]).toContain('{"isValid":true}\n\nJudged.');
    const { subagentId, notes } = details.tasks[0]!.result!;
    expect(notes).toEqual([]);
    model.on("[again]", "Same as before.");
    const followUp = await pi.call("subagent_followup", { subagentId, task: "[again]" });
    expect([followUp.details.status, followUp.details.structuredOutput]).toEqual(["failed", undefined]);
  });

  test.each([
    ["It looks fine.", "failed"],
    ['{"ok":true}', "completed"],
  ])("a required JSON file that holds %s leaves the turn %s", async (content, status) => {
    const { pi, model } = shared;
    model.on(
      `[file ${status}]`,
      ({ prompts }) => makeWriteReply(/\S+verdict\.json/.exec(prompts[0]!)![0], content),
      "Done.",
    );
    const { details } = await delegate(pi, `[file ${status}]`, { role: "filer" });
    expect([details.status, details.error?.includes("not valid JSON") ?? false]).toEqual([status, status === "failed"]);
  });
});

describe("verifyCommand", () => {
  test("runs in the subagent's directory, and a failure goes back to the subagent", async () => {
    const { pi, model } = shared;
    model.on("[repair]", "All done.", makeWriteReply("fixed.txt"), "Added the file.");
    const verifyCommand = "cat fixed.txt";
    const { details, text } = await delegate(pi, "[repair]", {
      role: "implement",
      isolation: "worktree",
      verifyCommand,
    });
    expect(model.getRequests("[repair]")[1]!.last.text).toContain("fixed.txt: No such file");
    expect(details).toMatchObject({ status: "completed", report: "Added the file." });
    expect(details.receipt).toMatchObject({ verification: { status: "passed", attemptCount: 2 }, failedCommands: [] });
    expect(text).toContain("Verification passed (attempt 2): cat fixed.txt");
  });

  test("fails the turn with the command's output after three attempts", async () => {
    const { pi, model } = shared;
    const verifyCommand = "seq 5000; echo LAST-$((6 * 7)); exit 4";
    const { isError, text, details } = await delegate(pi, "[hopeless]", { role: "implement", verifyCommand });
    expect([isError, model.getRequests("[hopeless]").length]).toEqual([true, 3]);
    expect(details.receipt!.verification).toMatchObject({ status: "failed", attemptCount: 3, exitCode: 4 });
    expect(text).toContain("LAST-42");
  });

  test("of a role cannot be replaced by the call, and gives a role without a shell none", async () => {
    const { pi, model, fixture } = shared;
    model.on("[gate]", "Done.", makeBashReply("touch edited.txt shell.txt"), makeWriteReply("edited.txt"), "Edited.");
    const { details } = await delegate(pi, "[gate]", { role: "editor", verifyCommand: "true" });
    expect(details.receipt!.verification).toMatchObject({ command: "test -f edited.txt && true", attemptCount: 2 });
    expect(model.getRequests("[gate]").flatMap(({ tools }) => tools)).not.toContain("bash");
    expect([details.status, fixture.exists("shell.txt")]).toEqual(["completed", false]);
  });

  test("runs in the sandbox, where a role that only reads changes no file", async () => {
    const { details } = await delegate(shared.pi, "[sandbox]", { verifyCommand: "echo lost > README.md" });
    expect(details.error).toContain("Read-only file system");
    expect(shared.fixture.read("README.md")).toBe("A scratch project.\n");
  });

  test("ends with a cancel, and the turn is not completed", async () => {
    const { pi, fixture } = shared;
    const subagentId = await spawnInBackground(pi, "[slow]", { role: "implement", verifyCommand: "sleep 4321" });
    await waitUntil(() => fixture.running("sleep 4321").length > 0);
    expect((await pi.call("subagent_cancel", { subagentId })).details.status).toBe("cancelled");
    await waitUntil(() => fixture.running("sleep 4321").length === 0);
  });
});

describe("contact_supervisor", () => {
  test("ends the turn at once, even beside another call, and a follow-up answers", async () => {
    const { pi, model } = shared;
    model.on("[ask]", { calls: [["ls", {}], ...makeQuestionReply("Tabs or spaces?").calls!] });
    const { isError, text, details } = await delegate(pi, "[ask]", { outputSchema, verifyCommand: "true" });
    expect([isError, model.getRequests("[ask]").length]).toEqual([false, 1]);
    expect(details).toMatchObject({ status: "needs_input", question: "Tabs or spaces?" });
    expect(text).toMatch(/needs_input.*Tabs or spaces\?.*To answer: subagent_followup/s);
    model.on("[tabs]", makeValueReply({ isValid: true }), "Used tabs.");
    const answered = await pi.call("subagent_followup", { subagentId: details.subagentId, task: "[tabs]" });
    expect(answered.details).toMatchObject({ status: "completed", receipt: { verification: { status: "passed" } } });
    expect(answered.details.question).toBeUndefined();
  });

  test("stops a chain, which a retry continues only after the answer", async () => {
    const { pi, model } = shared;
    model.on("[step 1]", makeQuestionReply("Which one?"));
    const chain = ["[step 1]", "[step 2] {previous}"].map((task) => ({ agent: "plan", task }));
    const { batchId, status, tasks } = (await pi.call<Batch>("subagent", { chain })).details;
    expect([status, ...tasks.map((task) => task.status)]).toEqual(["needs_input", "needs_input", "skipped"]);
    expect((await pi.call("multi_task", { action: "retry", batchId })).text).toContain("Answer it first");
    model.on("[blue]", "Chose blue.");
    await pi.call("subagent_followup", { subagentId: tasks[0]!.result!.subagentId, task: "[blue]" });
    expect((await pi.call<Batch>("multi_task", { action: "retry", batchId })).details.status).toBe("completed");
    expect(model.getRequests("[step 2]")[0]!.prompts).toEqual(["[step 2] Chose blue."]);
  });

  test("makes ming exit with 3, and --resume-from keeps the role, the schema and the verification", async () => {
    const { fixture, model } = shared;
    fixture.write({ "schema.json": `\ufeff${outputSchema}\r\n` });
    model.on("[cli ask]", makeQuestionReply("Which name?"));
    const options = ["--role", "implement", "--schema", "schema.json", "--verify", "test -f named.txt"];
    const asked = await runMing(fixture, ["run", ...options, "[cli ask]"]);
    expect(asked).toMatchObject({ code: 3, stdout: "Question: Which name?\n" });
    model.on("[cli answer]", makeWriteReply("named.txt"), makeValueReply({ isValid: true }), "Named.");
    const subagentId = /To answer: ming run --resume-from (\w+)/.exec(asked.stderr)![1]!;
    const answered = await runMing(fixture, ["run", "--json", "--resume-from", subagentId, "[cli answer]"]);
    expect(JSON.parse(answered.stdout)).toMatchObject({
      status: "completed",
      structuredOutput: { isValid: true },
      receipt: { verification: { status: "passed" } },
    });
  });
});

describe("a report", () => {
  test("has its citations checked, except those of files that the turn deleted", async () => {
    const { pi, model } = shared;
    model.on("[cite]", makeBashReply("rm src/old.ts"), "See src/a.ts:2, src/a.ts:3, src/old.ts:1 and src/new.ts:1.");
    const { text } = await delegate(pi, "[cite]", { role: "implement" });
    expect(text).toContain("do not exist: src/a.ts:3 (the file ends at line 2), src/new.ts:1 (no such file)\n");
  });

  test("of a search says if no tool was called", async () => {
    const { pi, model } = shared;
    model.on("[grounded]", { calls: [["ls", {}]] }, "In src.");
    const [guessed, grounded] = await pi.calls(["[guessed]", "[grounded]"].map((task) => ["repo_search", { task }]));
    expect(guessed!.text).toContain("without one tool call");
    expect(grounded!.text).not.toContain("without one tool call");
    expect(model.getRequests("[guessed]")[0]!.canAsk).toBe(false);
  });

  test("is prompted for once after a reply with only reasoning", async () => {
    const { pi, model } = shared;
    model.on("[silent once]", ({ prompts }) => (prompts.length === 1 ? { thinking: "Hmm." } : "The report."));
    model.on("[silent always]", { thinking: "Hmm." });
    expect((await delegate(pi, "[silent once]")).details).toMatchObject({ status: "completed", report: "The report." });
    expect((await delegate(pi, "[silent always]")).details.status).toBe("failed");
    expect(model.getRequests("[silent always]")).toHaveLength(2);
  });
});

describe("a call", () => {
  test("is understood with lists as JSON strings, input as an object, and 0 for a count", async () => {
    const { pi, model, fixture } = shared;
    model.on("[loose]", makeWriteReply("loose.txt"), "Written.");
    const tasks = JSON.stringify([{ id: "a", task: "[loose]", paths: '["loose.txt"]' }]);
    await pi.call("multi_task", { action: "run", tasks, maxConcurrency: 0 });
    expect(fixture.exists("loose.txt")).toBe(true);
    await pi.call("subagent", { tasks: '[{"role":"plan","task":"[object]"}]', input: { model: "other/small" } });
    expect(model.getRequests("[object]")[0]!.model).toBe("small");
  });

  test("chooses a model for a spawn, for each step, and with a role for each task", async () => {
    const { pi, model } = shared;
    const { details } = await delegate(pi, "[suffix]", { model: "thinker:high" });
    expect(details).toMatchObject({ model: "scripted/thinker", thinking: "high" });
    const chain = [
      { agent: "plan", task: "[own]", model: "other/small" },
      { agent: "plan", task: "[default]" },
    ];
    await pi.call("subagent", { chain, input: '{"model":"cheap"}' });
    expect(["[own]", "[default]"].map((mark) => model.getRequests(mark)[0]!.model)).toEqual(["small", "cheap"]);
    const tasks = [{ id: "a", task: "[role]", paths: ["src"], role: "plan", model: "other/small" }];
    const batch = await pi.call<Batch>("multi_task", { action: "run", tasks, model: "cheap" });
    expect(batch.details.tasks).toMatchObject([{ kind: "research", result: { role: "plan", model: "other/small" } }]);
  });

  test.each([
    [{ outputSchema: '{"type":"text"}' }, "outputSchema is not a valid JSON Schema"],
    [{ role: "no-shell", verifyCommand: "true" }, "verifyCommand needs bash"],
    [{ relevantFiles: '["a.txt"' }, "relevantFiles is a string that is not valid JSON"],
  ])("with %j is refused before anything starts", async (fields, message) => {
    const storedIds = listStoredIds(shared.fixture);
    expect(await delegate(shared.pi, "x", fields)).toMatchObject({
      isError: true,
      text: expect.stringContaining(message),
    });
    expect(listStoredIds(shared.fixture)).toEqual(storedIds);
  });
});

describe("the manual's example", () => {
  test.each([
    ["approve", 0],
    ["reject", 1],
  ])("of a CI job exits for the verdict %s with %i", async (verdict, code) => {
    const { fixture, model } = shared;
    const binDirectory = join(fixture.agentDir, "example-bin");
    writeFiles(binDirectory, { ming: `#!/bin/sh\nexec "${process.execPath}" "${MING_CLI}" "$@"\n` });
    chmodSync(join(binDirectory, "ming"), 0o755);
    model.on("Review the changes since main", makeValueReply({ verdict, findings: ["A finding."] }), "Reviewed.");
    const env = { PATH: `${binDirectory}${delimiter}${fixture.env.PATH}` };
    const exit = await runCommand(fixture, "sh", [join(EXAMPLES, "review-job.sh"), "main"], { env });
    expect(exit).toMatchObject({ code, stdout: `${verdict}\nA finding.\n` });
  });

  test("of a codemode script fans out over typed results", async () => {
    const { pi, model } = shared;
    model.on("List the files that handle", makeValueReply({ files: ["a.ts", "b.ts", "c.ts"] }), "Listed.");
    model.on("handler in a.ts", makeValueReply({ checksAuth: true }), "Yes.");
    model.on("handler in b.ts", makeValueReply({ checksAuth: false }), "No.");
    model.on("handler in c.ts", "No value.");
    const { text } = await pi.call("codemode", { code: readFileSync(join(EXAMPLES, "fan-out.codemode"), "utf8") });
    expect(text.replace(/\s/g, "")).toContain('{"unprotected":["b.ts"],"unknown":["c.ts"]}');
  });
});
