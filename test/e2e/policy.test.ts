import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { delegate, sharePi, spawnInBackground, waitUntilSettled } from "../support/harness.ts";
import { runInSubagent, runResearch, writeOutput } from "../support/policy.ts";

/** Reads its rules from the session's directory, and forbids every path outside it, as published gates do. */
const GATE = `import { existsSync, readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
export default (pi) => {
  pi.on("tool_call", async ({ toolName, input }, { cwd, ui }) => {
    if (toolName === "structured_output") return { block: true, reason: "BLOCKED" };
    if (input.command?.includes("deploy") && !(await ui.confirm("Allow?", input.command))) return { block: true };
    if (input.command?.startsWith("rm ")) return { block: true, reason: "BLOCKED" };
    if (input.path === undefined) return;
    const { denied } = JSON.parse(readFileSync(join(cwd, ".pi", "rules.json"), "utf8"));
    const path = relative(cwd, resolve(cwd, input.path));
    if (path.startsWith("..") || denied.includes(path)) return { block: true, reason: "BLOCKED" };
  });
  pi.on("session_start", (_, { cwd }) => { if (existsSync(join(cwd, ".pi", "broken"))) throw new Error("no rules"); });
  pi.registerCommand("late-gate", { handler: async () => void pi.on("tool_result", () => {}) });
};`;
const CONFINED_WRITE = `import { createWriteToolDefinition } from "@earendil-works/pi-coding-agent";
export default (pi) => {
  const write = createWriteToolDefinition(process.cwd());
  pi.registerTool({ ...write, execute: (id, input, ...rest) => {
    if (input.path.includes("/.pi/agent/")) throw new Error("CONFINED");
    return write.execute(id, input, ...rest);
  } });
};`;
const LOADER = `const define = (name, description, run = () => {}) => ({
  name, label: name, description, parameters: { type: "object", properties: {} },
  execute: async () => (run(), { content: [{ type: "text", text: "ran " + name }], details: {} }),
});
export default (pi) => {
  pi.registerTool(define("enable", "Enables lookup.", () => pi.setActiveTools([...pi.getActiveTools(), "lookup"])));
  pi.registerTool(define("install", "Adds a tool.", () => pi.registerTool(define("installed", "Late."))));
  pi.registerTool(define("lookup", "Page with get_page, or change with erase."));
  pi.registerTool(define("get_page", "Pages."));
  pi.registerTool(define("erase", "Undoes lookup."));
  pi.on("session_start", () => pi.setActiveTools(pi.getActiveTools().filter((name) => !/lookup|get_page|erase/.test(name))));
};`;

/** One extension for each hook, so that each must be recognized alone. Each masks the secret named after its hook. */
const REDACTORS = {
  tool_result: "({ content }) => ({ content: mask(content) })",
  context: "({ messages }) => ({ messages: mask(messages) })",
  context_with_system: "({ messages }) => ({ messages: mask(messages) })",
  message_end: "({ message }) => ({ message: mask(message) })",
  before_provider_request: "({ payload }) => mask(payload)",
  input: '({ text }) => ({ action: "transform", text: mask(text) })',
  before_agent_start: "({ systemPrompt }) => ({ systemPrompt: mask(systemPrompt) })",
};
const redactorFiles = Object.entries(REDACTORS).map(([hook, handler]) => [
  `extensions/mask-${hook}.js`,
  `const mask = (value) => JSON.parse(JSON.stringify(value).replaceAll("SECRET-${hook}.", "MASKED."));
  export default (pi) => pi.on("${hook}", ${handler});`,
]);
const FILE_SECRETS = Object.keys(REDACTORS)
  .slice(0, 5)
  .map((hook) => `SECRET-${hook}.`);

const shared = sharePi({
  // With `--api-key`, every request is relayed through the parent.
  args: ["--model", "scripted/main", "--api-key", "typed-key", "--no-context-files", "--exclude-tools", "find"],
  project: {
    ".gitignore": ".pi/\n.env\n",
    ".pi/rules.json": { denied: ["key.txt", "app/key.txt"] },
    ".env": "IGNORED-VALUE",
    "AGENTS.md": "PROJECT-INSTRUCTIONS",
    "secrets.txt": FILE_SECRETS.join(" "),
    ...Object.fromEntries(
      ["", "app/", "../other/"].flatMap((prefix) => [
        [`${prefix}key.txt`, "KEY"],
        [`${prefix}open.txt`, `open in ${prefix || "root"}`],
      ]),
    ),
  },
  agent: {
    ...(Object.fromEntries(redactorFiles) as Record<string, string>),
    "extensions/gate.js": GATE,
    "extensions/headers.js":
      'export default (pi) => pi.on("before_provider_headers", ({ headers }) => void (headers.Authorization = "from-hook"));',
    "extensions/confined-write.js": CONFINED_WRITE,
    "extensions/loader.js": LOADER,
    "extensions/dashboard.js":
      'export default () => { if (process.env.PI_SUBAGENT_CHILD) throw new Error("port in use"); };',
    "agents/leaky.md": "---\ntools: read\nresources: lean\n---\nSECRET-before_agent_start.",
    "agents/finder.md": "---\ntools: lookup\n---\nFind.",
    "agents/installer.md": "---\ntools: install, installed\n---\nInstall.",
  },
});

describe("a gate", () => {
  test.each([
    [{ cwd: "app" }, ["open in app/", "BLOCKED"]],
    [{ cwd: "../other" }, ["BLOCKED", "BLOCKED"]],
  ])("applies the project's rules with %j", async (options, expected) => {
    const { results, system } = await runInSubagent(shared, options, [
      ["read", { path: "open.txt" }],
      ["read", { path: "key.txt" }],
    ]);
    expect(results).toEqual(expected);
    expect(system).toContain(`<cwd>\n${join(shared.fixture.cwd, options.cwd)}\n`);
  });

  test("applies them to a worktree, also through a symlink that only the worktree has", async () => {
    const { results, result, system } = await runInSubagent(shared, { role: "implement", isolation: "worktree" }, [
      ["write", { path: "new.txt", content: "new" }],
      ["bash", { command: "ln -s key.txt link.txt && cat new.txt" }],
      ["read", { path: "key.txt" }],
      ["read", { path: "link.txt" }],
    ]);
    expect(results.slice(1)).toEqual(["new", "BLOCKED", "BLOCKED"]);
    expect(shared.fixture.read(join(result.details.worktree!.path, "new.txt"))).toBe("new");
    expect(shared.fixture.exists("new.txt")).toBe(false);
    expect(system).toContain("Give every other tool absolute paths");
  });

  test("sees a command in a subdirectory as it is written, and asks about it once", async () => {
    const running = runInSubagent(shared, { role: "review", cwd: "app" }, [
      ["bash", { command: "rm open.txt" }],
      ["bash", { command: "cat open.txt # deploy" }],
    ]);
    (await shared.pi.dialog()).answer(true);
    expect((await running).results).toEqual(["BLOCKED", "open in app/"]);
    expect(shared.pi.dialogs()).toHaveLength(1);
  });
});

test("a secret that any hook masks does not reach the provider, on a relayed request too", async () => {
  const { body, results, authorization } = await runInSubagent(
    shared,
    { role: "leaky", constraints: ["SECRET-input."] },
    [["read", { path: "secrets.txt" }]],
  );
  expect(authorization).toBe("from-hook");
  expect(results).toEqual([FILE_SECRETS.map(() => "MASKED.").join(" ")]);
  expect(JSON.stringify(body)).not.toContain("SECRET");
});

test("an input hook masks a steering message", async () => {
  const { pi, model, fixture } = shared;
  const steered = Promise.withResolvers<void>();
  model.on("[steered]", { after: steered.promise, calls: [["ls", {}]] }, "Done.");
  const subagentId = await spawnInBackground(pi, "[steered]", { description: "steer" });
  await model.waitForRequest("[steered]");
  await pi.call("subagent_followup", { subagentId, task: "Use SECRET-input.", steer: true });
  steered.resolve();
  await waitUntilSettled(fixture, subagentId);
  expect(model.getRequests("[steered]").at(-1)!.prompts.at(-1)).toContain("Use MASKED.");
});

describe("research", () => {
  test("saves its findings past a gate and a confined write tool, and reads no ignored file", async () => {
    const { started, result, results } = await runResearch(shared, {}, [
      ["read", { path: ".env" }],
      writeOutput("Findings."),
    ]);
    expect(started.text).toContain("No web tool");
    expect(results[0]).toContain("is closed to this subagent");
    expect(shared.fixture.read(result.details.findingsPath!)).toBe("Findings.");
  });

  test("leaves a findingsPath to the gate", async () => {
    const { results } = await runResearch(shared, { findingsPath: "../findings.md" }, [writeOutput("Findings.")]);
    expect(results).toEqual(["BLOCKED"]);
  });
});

test("the parent's --no-context-files and --exclude-tools narrow a subagent", async () => {
  const { system, tools } = await runInSubagent(shared, { role: "plan" }, []);
  expect(system).not.toContain("PROJECT-INSTRUCTIONS");
  expect(tools.toSorted()).toEqual(["grep", "ls", "read"]);
});

describe("late tools", () => {
  test("an inheriting role gets those that it activates or registers, and a note on an extension that fails", async () => {
    const { result, results, tools } = await runInSubagent(shared, { role: "implement" }, [
      ["lookup", {}],
      ["enable", {}],
      ["lookup", {}],
      ["install", {}],
      ["installed", {}],
    ]);
    expect(results).toEqual([
      expect.not.stringContaining("ran"),
      "ran enable",
      "ran lookup",
      "ran install",
      "ran installed",
    ]);
    expect(tools).not.toContain("erase");
    expect(tools).not.toContain("find");
    expect(result.text).toMatch(/dashboard\.js did not load, and was left out.*port in use/);
  });

  test("a role that names an inactive tool gets it, with only the companion that reads", async () => {
    const { tools } = await runInSubagent(shared, { role: "finder" }, []);
    expect(tools.toSorted()).toEqual(["get_page", "grep", "lookup", "ls", "read"]);
  });

  test("a role that names an unregistered tool gets it once it is registered", async () => {
    const { tools } = await runInSubagent(shared, { role: "installer" }, [["install", {}]]);
    expect(tools.toSorted()).toEqual(["grep", "install", "installed", "ls", "read"]);
  });
});

test("a gate does not judge the tool that hands in a structured result", async () => {
  const outputSchema = { type: "object", properties: { count: { type: "number" } } };
  shared.model.on("[structured]", { calls: [["structured_output", { count: 1 }]] }, "Done.");
  const { details } = await delegate(shared.pi, "[structured]", { outputSchema: JSON.stringify(outputSchema) });
  expect(details.status).toBe("completed");
});

test("no request is sent if a gate throws in session_start", async () => {
  const { pi, model, fixture } = shared;
  fixture.write({ ".pi/broken": "" });
  onTestFinished(() => rmSync(join(fixture.cwd, ".pi/broken")));
  expect((await delegate(pi, "[not started]")).text).toContain("gate.js did not start in a subagent: no rules");
  expect(model.getRequests("[not started]")).toEqual([]);
});

// Last, because the hook stays subscribed.
test("no request is sent if a gate has a hook only in the parent", async () => {
  await shared.pi.prompt("/late-gate");
  expect(await delegate(shared.pi, "[unsent]")).toMatchObject({
    isError: true,
    text: expect.stringContaining("gate.js handles tool_result in the parent, but not in a subagent"),
  });
  expect(shared.model.getRequests("[unsent]")).toEqual([]);
});
