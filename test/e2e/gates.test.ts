import { join } from "node:path";
import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import { makeBashReply, delegate, runMing, sharePi, usePi, type PiFixture, type Reply } from "../support/harness.ts";

const defineTool = (name: string, resultExpression: string) => `pi.registerTool({
  name: "${name}", label: "${name}", description: "${name}",
  parameters: { type: "object", properties: { command: { type: "string" } } },
  execute: async (_id, args) => ({ content: [{ type: "text", text: ${resultExpression} }], details: {} }),
});`;

const GATE = `export default (pi) => {
  ${defineTool("gate_status", '"closed"')}
  pi.on("session_start", () => {
    pi.on("tool_call", ({ input }) => String(input.path).includes("secrets") ? { block: true, reason: "BLOCKED-BY-GATE" } : undefined);
  });
};`;
const SANDBOX = `export default (pi) => {
  pi.registerFlag("box", { type: "string", default: "unset" });
  ${defineTool("bash", '`sandbox ${pi.getFlag("box")} ran ${args.command}`')}
};`;
const LOOKUPS = `export default (pi) => {
  ${defineTool("web_lookup", '"from the web"')}
  ${defineTool("deploy", '"deployed"')}
  pi.on("session_start", () => pi.sendMessage({ customType: "lookups", content: "LOOKUPS-LOADED" }, { deliverAs: "nextTurn" }));
};`;

const READ_SECRET = { calls: [["read", { path: "secrets/key.txt" }]] } as const;
const options = {
  args: ["--box", "blue", "--approve"],
  project: { "secrets/key.txt": "hidden-value" },
  agent: {
    "extensions/gate.js": GATE,
    "extensions/sandbox.js": SANDBOX,
    "extensions/lookups.js": LOOKUPS,
    "agents/surfer.md": "---\ntools: Read, Web_Lookup\n---\nSurf.",
    "skills/tidy/SKILL.md": "---\nname: tidy\ndescription: TIDY-SKILL\n---\nTidy up.",
  },
};

/** Runs a subagent that makes the tool calls of `reply`, and returns the request that carries their results. */
const runToolCalls = async ({ pi, model }: PiFixture, role: string, reply: Reply) => {
  const marker = `task ${model.requests.length}.`;
  model.on(marker, reply, "Done.");
  const result = await delegate(pi, marker, { role });
  expect(result.text).toContain("Done.");
  return model.getRequests(marker)[1]!;
};

const shared = sharePi(options);

describe("the user's extensions", () => {
  test.each(["explore", "review", "implement", "surfer"])(
    "a gate that subscribes in session_start blocks %s too",
    async (role) => {
      expect((await runToolCalls(shared, role, READ_SECRET)).results).toEqual([
        expect.stringContaining("BLOCKED-BY-GATE"),
      ]);
    },
  );

  test("a non-inheriting role gets neither the gate's tools, nor other extensions, nor skills", async () => {
    const { tools, body } = await runToolCalls(shared, "plan", READ_SECRET);
    expect(tools.toSorted()).toEqual(["find", "grep", "ls", "read"]);
    expect(JSON.stringify(body)).not.toMatch(/LOOKUPS-LOADED|TIDY-SKILL/);
  });

  test("an inheriting role gets them all", async () => {
    const { tools, system, prompts } = await runToolCalls(shared, "implement", READ_SECRET);
    expect(tools).toEqual(expect.arrayContaining(["gate_status", "web_lookup", "deploy"]));
    expect(prompts).toContain("LOOKUPS-LOADED");
    expect(system).toContain("TIDY-SKILL");
  });

  test.each(["review", "implement"])("%s uses a sandboxed bash, with the parent's flags", async (role) => {
    expect((await runToolCalls(shared, role, makeBashReply("touch escaped"))).results).toEqual([
      "sandbox blue ran touch escaped",
    ]);
    expect(shared.fixture.exists("escaped")).toBe(false);
  });

  test("a role that names an extension's tool gets that tool alone", async () => {
    const { tools, results } = await runToolCalls(shared, "surfer", {
      calls: [
        ["web_lookup", {}],
        ["deploy", {}],
      ],
    });
    expect(tools.toSorted()).toEqual(["read", "web_lookup"]);
    expect(results).toEqual(["from the web", expect.stringContaining("not found")]);
  });
});

describe("excludeExtensions", () => {
  afterEach(() => shared.fixture.configure({}));

  test("excludes an extension and its tools, from the next call", async () => {
    expect((await runToolCalls(shared, "implement", READ_SECRET)).tools).toContain("deploy");
    shared.fixture.configure({ excludeExtensions: ["lookups*"] });
    const { tools, prompts } = await runToolCalls(shared, "implement", READ_SECRET);
    expect(tools).not.toContain("deploy");
    expect(prompts).not.toContain("LOOKUPS-LOADED");
  });

  test("does not replace a sandboxed bash with Pi's own", async () => {
    shared.fixture.configure({ excludeExtensions: ["sandbox.js"] });
    expect(await delegate(shared.pi, "work", { role: "review" })).toMatchObject({
      isError: true,
      text: expect.stringContaining("sandbox.js"),
    });
  });

  test("cannot be used by a project to remove a gate", async () => {
    shared.fixture.write({ ".pi/ming-core.json": { subagents: { excludeExtensions: ["*"] } } });
    onTestFinished(() => shared.fixture.write({ ".pi/ming-core.json": {} }));
    expect((await runToolCalls(shared, "explore", READ_SECRET)).results[0]).toContain("BLOCKED-BY-GATE");
  });
});

test("a gate passed with -e blocks a subagent too", async () => {
  const piFixture = await usePi({ project: { ...options.project, "gate.js": GATE }, args: ["-e", "./gate.js"] });
  expect((await runToolCalls(piFixture, "explore", READ_SECRET)).results[0]).toContain("BLOCKED-BY-GATE");
});

test("no subagent starts when a gate that the parent has cannot be loaded for it", async () => {
  const failingGate = GATE.replace(
    "(pi) => {",
    '(pi) => { if (process.env.PI_SUBAGENT_CHILD) throw new Error("port in use");',
  );
  const { pi, model, fixture } = await usePi({
    project: options.project,
    agent: { "extensions/gate.js": failingGate },
  });
  model.on("read it", READ_SECRET, "Done.");
  const result = await delegate(pi, "read it");
  expect(result).toMatchObject({
    isError: true,
    text: expect.stringContaining(join(fixture.agentDir, "extensions/gate.js")),
  });
  expect(model.getRequests("read it")).toEqual([]);
});

test("ming run applies the gate and the sandbox", async () => {
  const { fixture } = shared;
  fixture.model.on("[ming task]", { calls: [...READ_SECRET.calls, ...makeBashReply("true").calls!] }, ({ results }) =>
    results.join("|"),
  );
  expect((await runMing(fixture, ["run", "--role", "review", "[ming task]"])).stdout).toMatch(
    /BLOCKED-BY-GATE.*\|sandbox unset ran true/,
  );
});
