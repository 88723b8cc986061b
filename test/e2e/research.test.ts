import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeCallReply, getToolResults, makeWriteCall } from "../support/batches.ts";
import { makeLatch, sharePi, usePi, type Step } from "../support/harness.ts";
import { waitUntilNotified, writeFindings } from "../support/research.ts";
import { listStoredIds } from "../support/subagents.ts";

describe("without web tools", () => {
  const shared = sharePi({ project: { "docs/notes.md": "My own notes.\r\nKeep them." } });

  test("it returns at once, then pushes `succeeded` with the path of its findings", async () => {
    const { pi, model, fixture } = shared;
    const latch = makeLatch();
    model.on("[question]", { after: latch, calls: [["ls", {}]] }, writeFindings("# Findings\n"), "In short: yes.");
    const { text, details } = await pi.call("research", { task: "[question]", input: '{"model":"scripted/cheap"}' });
    const findingsPath = join(fixture.agentDir, "research", `${details.subagentId}.md`);
    for (const part of [details.subagentId, findingsPath, "No web tool matched"]) expect(text).toContain(part);
    latch.open();
    expect(await waitUntilNotified(pi, details.subagentId)).toMatchObject({ status: "succeeded", findingsPath });
    expect(model.requests.at(-1)!.last.text).toContain(findingsPath);
    expect((await model.waitForRequest("[question]")).model).toBe("cheap");
    expect(fixture.read(findingsPath)).toBe("# Findings\n");
  });

  test("it writes only its findings, below what the file held", async () => {
    const { pi, model, fixture } = shared;
    const erase = ["edit", { path: "notes.md", edits: [{ oldText: "Keep them.", newText: "" }] }] as const;
    model.on(
      "[append]",
      writeFindings("Draft."),
      makeCallReply(makeWriteCall("other.md")),
      makeCallReply(erase),
      writeFindings("Final."),
      "Done.",
    );
    const { details } = await pi.call("research", { task: "[append]", cwd: "docs", findingsPath: "notes.md" });
    expect((await waitUntilNotified(pi, details.subagentId)).status).toBe("succeeded");
    expect(fixture.read("docs/notes.md")).toBe("My own notes.\r\nKeep them.\n\nFinal.");
    expect(getToolResults(model, "[append]")[1]).toContain("outside what this subagent may write");
    expect(fixture.exists("docs/other.md")).toBe(false);
  });

  test.each<[string, object, [Step, ...Step[]]]>([
    ["a provider error", {}, [writeFindings("Some findings."), { status: 400 }]],
    ["never writing its file", {}, ["I saved everything."]],
    ["adding nothing to a file that exists", { findingsPath: "README.md" }, ["I saved everything."]],
  ])("%s is `failed`", async (name, options, steps) => {
    const { pi, model } = shared;
    model.on(`[${name}]`, ...steps);
    const { subagentId } = (await pi.call("research", { task: `[${name}]`, ...options })).details;
    expect((await waitUntilNotified(pi, subagentId)).status).toBe("failed");
  });

  test("at the cap it is `terminated`, and the file says why and when", async () => {
    const { pi, model, fixture } = shared;
    model.on("[endless]", { hang: true });
    fixture.write({ "capped.md": "Earlier.\n" });
    const call = { task: "[endless]", findingsPath: "capped.md", input: '{"maxWallClockMs":300}' };
    expect((await waitUntilNotified(pi, (await pi.call("research", call)).details.subagentId)).status).toBe(
      "terminated",
    );
    expect(fixture.read("capped.md")).toMatch(
      /^Earlier\.\s+<!-- research-terminated.*wall-clock.*\d{4}-\d\d-\d\dT.* -->\n$/,
    );
  });

  test("a cancelled run is `aborted`, and keeps what it saved", async () => {
    const { pi, model, fixture } = shared;
    model.on("[stopped]", writeFindings("Round one."), { hang: true });
    const { subagentId, findingsPath } = (await pi.call("research", { task: "[stopped]" })).details;
    await model.waitForRequest("[stopped]", 2);
    expect((await pi.call("subagent_cancel", { subagentId })).text).toContain("aborted");
    expect(await waitUntilNotified(pi, subagentId)).toMatchObject({ status: "aborted", findingsPath });
    expect(fixture.read(findingsPath!)).toBe("Round one.");
  });

  test.each<[string, object, RegExp]>([
    ["an empty task", { task: " " }, /empty/],
    ["a directory for the findings", { findingsPath: "docs" }, /findingsPath "docs"/],
    ["findings under a file", { findingsPath: "README.md/x.md" }, /findingsPath "README/],
    ["a missing directory", { cwd: "nowhere" }, /cwd "nowhere"/],
    ["input that is not an object", { input: "5" }, /not a JSON object/],
    ["a cap below zero", { input: '{"maxWallClockMs":-1}' }, /maxWallClockMs/],
    ["an unknown model", { input: '{"model":"nobody/none"}' }, /nobody\/none/],
  ])("%s is refused", async (_, call, message) => {
    const { pi, fixture } = shared;
    const previousIds = listStoredIds(fixture);
    const result = await pi.call("research", { task: "x", ...call });
    expect(result).toMatchObject({ isError: true, text: expect.stringMatching(message) });
    expect(listStoredIds(fixture)).toEqual(previousIds);
  });

  test("a follow-up keeps the earlier findings and what the user added to them", async () => {
    const { pi, model, fixture } = shared;
    model.on("[first]", writeFindings("V1\n"), "Done.");
    const { subagentId } = (await pi.call("research", { task: "[first]", findingsPath: "log.md" })).details;
    await waitUntilNotified(pi, subagentId);
    fixture.write({ "log.md": "V1\nMY NOTE\n" });
    model.on("[second]", writeFindings("V2 draft\n"), writeFindings("V2\n"), "Done.");
    await pi.call("subagent_followup", { subagentId, task: "[second]" });
    expect(fixture.read("log.md")).toBe("V1\nMY NOTE\n\nV2\n");

    model.on("[third]", makeCallReply(makeWriteCall("log.md", "V3\n")), "Done.");
    await pi.call("spawn_subagent", { prompt: "[third]", role: "researcher", resumeFrom: subagentId });
    expect(fixture.read("log.md")).toBe("V1\nMY NOTE\n\nV2\n\nV3\n");
  });

  test("a findingsPath that a task has claimed is refused before anything starts", async () => {
    const { pi, model } = shared;
    model.on("[holds]", { hang: true });
    await pi.call("multi_task", { action: "start", tasks: [{ id: "docs", task: "[holds]", paths: ["docs"] }] });
    const { isError, text } = await pi.call("research", { task: "Why?", findingsPath: "docs/why.md" });
    expect([isError, text]).toEqual([true, expect.stringContaining('claimed by task "docs"')]);
  });
});

const TOOLS_EXTENSION = `export default (pi) => {
  for (const name of ["web_search", "context7_docs", "deploy", "wiki"]) {
    const execute = async () => ({ content: [{ type: "text", text: "Answer of " + name }], details: {} });
    pi.registerTool({ name, label: name, description: name, parameters: { type: "object", properties: {} }, execute });
  }
};`;

test("the researcher gets the parent's tools that match `webTools`, and no other", async () => {
  const { pi, model, fixture } = await usePi({ agent: { "extensions/tools.js": TOOLS_EXTENSION } });
  const listExtraTools = async (marker: string) => {
    const { text, details } = await pi.call("research", { task: marker });
    expect(text).not.toContain("No web tool");
    await waitUntilNotified(pi, details.subagentId);
    return (await model.waitForRequest(marker)).tools
      .filter((name) => !/^(read|grep|find|ls|edit|write)$/.test(name))
      .sort();
  };
  model.on("[web]", makeCallReply(["web_search", {}]), "Done.");
  expect(await listExtraTools("[web]")).toEqual(["context7_docs", "web_search"]);
  expect(getToolResults(model, "[web]")).toEqual(["Answer of web_search"]);
  fixture.configure({ webTools: ["wiki", "bash"] });
  expect(await listExtraTools("[wiki]")).toEqual(["wiki"]);
});
