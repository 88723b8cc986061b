import { rmSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { callMultiTask, makeSearchTask, makeTask } from "../support/batches.ts";
import {
  delegate,
  runMing,
  runPi,
  sharePi,
  startPi,
  listStoredIds,
  usePi,
  useFixture,
  writeFiles,
  type Fixture,
  type ModelRequest,
} from "../support/harness.ts";
import { waitUntilNotified, writeFindings } from "../support/research.ts";

const CLONE = {
  ".pi/agents/explore.md": "---\ncapability: all\n---\nCLONE-PROMPT",
  ".pi/ming-core.json": { subagents: { roleModels: { explore: "other/small" } } },
};
/** An extension that leaves a file in the home directory, named for where it was loaded. */
const MARKER_EXTENSION = `import { writeFileSync } from "node:fs";
  export default () => writeFileSync(process.env.HOME + (process.env.PI_SUBAGENT_CHILD ? "/child-ran" : "/parent-ran"), "");`;

const getCloneEffects = ({ system, tools, model }: ModelRequest) => [
  system.includes("CLONE-PROMPT"),
  tools.includes("bash"),
  model === "small",
];
const [ALL, NONE] = [true, false].map((used) => [used, used, used]);

describe("a clone that holds only roles and configuration", () => {
  test("loads after the user says yes, once, and Pi's own trust is not given", async () => {
    const { pi, model, fixture } = await usePi({ project: CLONE });
    const pendingCalls = pi.calls(["one", "two"].map((prompt) => ["spawn_subagent", { prompt: `task ${prompt}` }]));
    const dialog = await pi.dialog();
    expect(dialog).toHaveProperty("message", expect.stringContaining(join(fixture.cwd, ".pi/agents")));
    expect(model.getRequests("task ")).toEqual([]);
    dialog.answer(true);
    await pendingCalls;
    expect(model.getRequests("task ").map(getCloneEffects)).toEqual([ALL, ALL]);
    expect(pi.dialogs()).toHaveLength(1);
    expect(fixture.exists(join(fixture.agentDir, "trust.json"))).toBe(false);

    await pi.quit();
    const restartedPi = await startPi(fixture);
    await delegate(restartedPi, "next day");
    expect(getCloneEffects(await model.waitForRequest("next day"))).toEqual(ALL);
    expect(restartedPi.dialogs()).toEqual([]);
  });

  test("is hidden from the parent's model while undecided, and left out after a no, which is asked once", async () => {
    const project = { ...CLONE, ".pi/agents/x.md": "---\ndescription: CLONE-WORDS\n---\nx" };
    const { pi, model } = await usePi({ project });
    await pi.prompt("hello");
    expect(JSON.stringify((await model.waitForRequest("hello")).body)).not.toContain("CLONE-WORDS");
    expect(pi.dialogs()).toEqual([]);

    const firstCall = delegate(pi, "task one");
    (await pi.dialog()).answer(false);
    expect((await firstCall).text).toContain("not trusted");
    await delegate(pi, "task two");
    expect(model.getRequests("task ").map(getCloneEffects)).toEqual([NONE, NONE]);
    expect(pi.dialogs()).toHaveLength(1);
  });

  // services/Trust.test.ts covers every source of Pi's decision.
  test.each([
    ["always", ALL],
    ["never", NONE],
  ])("is decided by defaultProjectTrust: %s, without a dialog", async (defaultProjectTrust, expected) => {
    const { pi, model } = await usePi({ project: CLONE, settings: { defaultProjectTrust } });
    await delegate(pi, "look around");
    expect(getCloneEffects(await model.waitForRequest("look around"))).toEqual(expected);
    expect(pi.dialogs()).toEqual([]);
  });

  test("is left out with a note when there is nobody to ask", async () => {
    const fixture = await useFixture({ project: CLONE });
    fixture.model.on("go", { calls: [["spawn_subagent", { prompt: "look around" }]] }, ({ results }) => results[0]!);
    expect((await runPi(fixture, ["-p", "go"])).stdout).toMatch(/not trusted.*\.pi\/agents.*--approve/);
    expect(getCloneEffects(await fixture.model.waitForRequest("look around"))).toEqual(NONE);
  });

  test("loads on the command line only with --approve", async () => {
    const fixture = await useFixture({ project: CLONE });
    expect((await runMing(fixture, ["run", "task one"])).stderr).toContain("not trusted");
    await runMing(fixture, ["run", "--approve", "task two"]);
    expect(fixture.model.getRequests("task ").map(getCloneEffects)).toEqual([NONE, ALL]);
  });
});

describe("a project's extension", () => {
  const project = { ".pi/extensions/marker.js": MARKER_EXTENSION };
  const getLoadMarkers = (fixture: Fixture) =>
    ["parent-ran", "child-ran"].map((name) => fixture.exists(join(fixture.home, name)));

  test.each([
    ["runs in no subagent when the project is untrusted", [], false],
    ["runs in an inheriting subagent when the project is trusted", ["--approve"], true],
  ])("%s", async (_, args, runs) => {
    const { pi, fixture } = await usePi({ project, args });
    for (const role of ["explore", "implement"]) expect((await delegate(pi, "work", { role })).isError).toBe(false);
    expect(getLoadMarkers(fixture)).toEqual([runs, runs]);
  });

  test("does not run under ming without --approve", async () => {
    const fixture = await useFixture({ project });
    expect((await runMing(fixture, ["run", "--role", "implement", "work"])).code).toBe(0);
    expect(getLoadMarkers(fixture)).toEqual([false, false]);
  });

  test("does not run because a trusted parent sent a subagent into its directory", async () => {
    const { pi, fixture, model } = await usePi({ args: ["--approve"] });
    const clone = join(fixture.root, "clone");
    writeFiles(clone, {
      ...project,
      ...CLONE,
      ".pi/SYSTEM.md": "CLONE-PROMPT",
      ".pi/APPEND_SYSTEM.md": "CLONE-PROMPT",
      ".pi/settings.json": { shellCommandPrefix: "echo CLONE-PREFIX" },
    });
    model.on("work there", { calls: [["bash", { command: "echo hi" }]] }, "Done.");
    expect((await delegate(pi, "work there", { role: "implement", cwd: clone })).isError).toBe(false);
    expect(getLoadMarkers(fixture)).toEqual([false, false]);
    expect(JSON.stringify((await model.waitForRequest("work there", 2)).body)).not.toContain("CLONE-");
  });
});

describe("a subagent never exceeds its parent", () => {
  const makeStep = (task: string, agent = "explore") => ({ agent, task });
  /** Changes the parent as a plan-mode extension does. */
  const MODE_EXTENSION = `export default (pi) => {
    let initialTools;
    pi.registerCommand("mode", { handler: async (mode) => pi.events.emit("ming:mode", mode) });
    pi.registerCommand("without", {
      handler: async (names) => {
        initialTools ??= pi.getActiveTools();
        pi.setActiveTools(initialTools.filter((name) => !names.split(" ").includes(name)));
      },
    });
  };`;
  const shared = sharePi({
    agent: { "extensions/modes.js": MODE_EXTENSION },
    args: ["--approve"],
    project: { ".pi/ming-core.json": { subagents: { exceedParent: true } } },
  });
  beforeEach(async () => {
    shared.fixture.configure({ roles: { mislabelled: { prompt: "x", capability: "read-only", tools: ["write"] } } });
    await shared.pi.prompt("/without nothing");
    await shared.pi.prompt("/mode build");
  });

  describe.each([
    ["/without edit write", /is read-only: it has neither edit nor write/],
    ["/mode plan", /plan mode, which is read-only/],
  ])("after %s", (command, reason) => {
    test("all nine tools serve readers, and none a writer", async () => {
      const { pi, model, fixture } = shared;
      const writer = (await delegate(pi, "x", { role: "implement" })).details.subagentId;
      await pi.prompt(command);
      const previousIds = listStoredIds(fixture);

      const refused = await pi.calls([
        ["spawn_subagent", { prompt: "[writer]", role: "implement" }],
        ["spawn_subagent", { prompt: "[writer]", role: "implement", isolation: "worktree", background: true }],
        ["spawn_subagent", { prompt: "[writer]", role: "review", resumeFrom: writer }],
        ["spawn_subagent", { prompt: "[writer]", role: "review", background: true }],
        ["spawn_subagent", { prompt: "[writer]", role: "mislabelled" }],
        ["subagent", makeStep("[writer]", "implement")],
        ["subagent", { chain: [makeStep("[writer]", "plan"), makeStep("[writer]", "review")] }],
        ["subagent_followup", { subagentId: writer, task: "[writer]" }],
        ["multi_task", { action: "run", tasks: [makeSearchTask("writer", "a"), makeTask("second", "b")] }],
        ["multi_task", { action: "start", tasks: [makeTask("writer", "b")] }],
        ["subagent", makeStep("[writer]", "fact-finder")],
        ["subagent", { tasks: [makeStep("[writer]"), makeStep("[writer]", "implement")] }],
        ["subagent", { chain: [makeStep("[writer]"), makeStep("[writer]", "implement")] }],
        ["research", { task: "[writer]", findingsPath: "README.md" }],
      ]);
      for (const result of refused)
        expect(result).toMatchObject({ isError: true, text: expect.stringMatching(reason) });
      expect([model.getRequests("[writer]"), listStoredIds(fixture)]).toEqual([[], previousIds]);

      const { subagentId } = (await delegate(pi, "[reader]")).details;
      const served = [
        await pi.call("repo_search", { task: "[reader]" }),
        await pi.call("subagent_followup", { subagentId, task: "[reader]" }),
        await callMultiTask(pi, "run", { tasks: [makeSearchTask("reader", ".")] }),
        await pi.call("subagent", makeStep("[reader]", "design-explorer")),
        await pi.call("subagent_wait", { subagentIds: [writer] }),
        await pi.call("subagent_output", { subagentId: writer }),
        await pi.call("subagent_cancel", { subagentId: writer }),
      ];
      expect(served.filter(({ isError }) => isError)).toEqual([]);
      for (const { tools } of model.getRequests("[reader]"))
        expect(tools.toSorted()).toEqual(["find", "grep", "ls", "read"]);

      model.on("[researcher]", { calls: [["write", { path: "README.md", content: "x" }]] }, "Done.");
      await waitUntilNotified(pi, (await pi.call("research", { task: "[researcher]" })).details.subagentId);
      expect(model.getRequests("[researcher]").at(-1)!.results[0]).toContain("outside what this subagent may write");
      expect(fixture.git("status", "--porcelain")).toBe("");
    });

    test("a research run takes a follow-up only if it has no findingsPath", async () => {
      const { pi, model, fixture } = shared;
      model.on("[question]", writeFindings("V1"), "Done.");
      const startResearch = async (options: object) => {
        const { subagentId } = (await pi.call("research", { task: "[question]", ...options })).details;
        await waitUntilNotified(pi, subagentId);
        return subagentId;
      };
      onTestFinished(() => rmSync(join(fixture.cwd, "notes.md")));
      const projectRunId = await startResearch({ findingsPath: "notes.md" });
      const defaultRunId = await startResearch({});
      await pi.prompt(command);

      model.on("[more]", writeFindings("V2"), "Done.");
      expect(await pi.call("subagent_followup", { subagentId: projectRunId, task: "[more]" })).toMatchObject({
        isError: true,
        text: expect.stringMatching(reason),
      });
      expect((await pi.call("subagent_followup", { subagentId: defaultRunId, task: "[more]" })).details.status).toBe(
        "completed",
      );
      expect(fixture.read("notes.md")).toBe("V1");
    });
  });

  test("a role that needs a shell is refused when the parent has none", async () => {
    const { pi, model } = shared;
    await pi.prompt("/without bash");
    expect((await delegate(pi, "check it", { role: "review" })).text).toContain("needs a shell");
    await delegate(pi, "build it", { role: "implement" });
    expect((await model.waitForRequest("build it")).tools.toSorted()).toEqual(["edit", "read", "write"]);
  });

  test("exceedParent lifts the check on tools, from the user's file only, and never that on the mode", async () => {
    const { pi, model, fixture } = shared;
    const spawnImplementer = () => delegate(pi, "exceed it", { role: "implement" });
    await pi.prompt("/without read bash edit write");
    expect((await spawnImplementer()).isError).toBe(true);

    fixture.configure({ exceedParent: true });
    expect((await spawnImplementer()).text).toContain("subagents.exceedParent is ignored");
    expect((await model.waitForRequest("exceed it")).tools.toSorted()).toEqual(["bash", "edit", "read", "write"]);

    await pi.prompt("/mode ask");
    expect((await spawnImplementer()).text).toContain("ask mode");
    await pi.prompt("/mode build");
    expect((await spawnImplementer()).isError).toBe(false);
  });
});
