import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { LENS_TOOLS, READ_TOOLS } from "../../src/shared/ToolNames.ts";
import { type Call, makeLatch, type PiFixture, sharePi, waitUntil, usePi } from "../support/harness.ts";

const RESTRICTED_MESSAGE = "is closed to this subagent";
const project = {
  ".gitignore": ".env\n*.log\n",
  ".env": "needle hunter2\n",
  "AGENTS.md": "House rules.\n",
  "src/a.ts": "needle open\n",
  ...Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`src/${index}.log`, "needle hunter2\n"])),
};

/** Runs `repo_search` with a subagent that makes these calls, and returns its last request to the model. */
async function runSearch({ pi, model }: PiFixture, task: string, calls: ReadonlyArray<Call>) {
  model.on(task, { calls }, "The report.");
  const result = await pi.call("repo_search", { task });
  expect(result.text).toContain("The report.");
  expect(JSON.stringify([model.requests, result])).not.toContain("hunter2");
  return { result, ...model.getRequests(task).at(-1)! };
}

describe("repo_search", () => {
  const piFixture = sharePi({ project });

  test("searches with the four reading tools and no context files, and can be followed up", async () => {
    const { result, tools, system, results } = await runSearch(piFixture, "find it", [["grep", { pattern: "needle" }]]);
    expect(tools.toSorted()).toEqual(READ_TOOLS.toSorted());
    expect(system).not.toContain("House rules");
    expect(results).toEqual(["src/a.ts:1: needle open"]);
    expect(result.text).toContain(`Reusable subagentId: ${result.details.subagentId}`);

    piFixture.model.on("and the key", { calls: [["read", { path: ".env" }]] }, (request) => request.results.at(-1)!);
    const next = await piFixture.pi.call("subagent_followup", {
      subagentId: result.details.subagentId,
      task: "and the key",
    });
    expect(next.text).toContain(RESTRICTED_MESSAGE);
  });

  test("an ignored file is unreachable by glob, symlink, URL, ~ and ..", async () => {
    const { cwd } = piFixture.fixture;
    symlinkSync(".env", join(cwd, "alias"));
    const paths = [
      ".env",
      "alias",
      pathToFileURL(join(cwd, ".env")).href,
      "~/../project/.env",
      "src/../.env",
      ".git/HEAD",
    ];
    const { results } = await runSearch(piFixture, "every way", [
      ...paths.map((path): Call => ["read", { path }]),
      ["grep", { pattern: "needle", path: "alias" }],
      ...["*", "{.env,*.ts}"].map((glob): Call => ["grep", { pattern: "needle", glob }]),
    ]);
    for (const text of results.slice(0, -2)) expect(text).toContain(RESTRICTED_MESSAGE);
    expect(results.slice(-2)).toEqual(["src/a.ts:1: needle open", "src/a.ts:1: needle open"]);
  });

  test("ignored entries are not listed, and use up no limit", async () => {
    const { results } = await runSearch(piFixture, "list them", [
      ["ls", { path: "src", limit: 1 }],
      ["grep", { pattern: "needle", glob: "src/*", limit: 1 }],
      ["find", { pattern: "**/*s", limit: 1 }],
    ]);
    expect(results).toEqual(["a.ts", "src/a.ts:1: needle open", "src/a.ts"]);
  });

  test("an empty task is refused", async () => {
    expect((await piFixture.pi.call("repo_search", { task: " " })).isError).toBe(true);
  });

  test("/repo-search has the parent call the tool with the task as typed", async () => {
    const { pi, model } = piFixture;
    const task = 'where is "$1"\nused';
    model.on("Call the repo_search tool", { calls: [["repo_search", { task: "relayed task" }]] }, "Answered.");
    const startIndex = pi.events.length;
    await pi.prompt(`/repo-search ${task}`);
    await pi.next((event) => event.type === "agent_settled", startIndex);
    expect(model.getRequests(task)).toHaveLength(2);
    expect(model.getRequests("relayed task")).toHaveLength(1);
  });

  test("/repo-search says why it does nothing without a task, or while the parent is busy", async () => {
    const { pi, model } = piFixture;
    await pi.prompt("/repo-search");
    await waitUntil(() => pi.notifications().some((text) => text.includes("Usage: /repo-search")));
    const hold = makeLatch();
    model.on("keep busy", { text: "Done.", hold });
    const busy = pi.prompt("keep busy");
    await model.waitForRequest("keep busy");
    await pi.prompt("/repo-search too soon");
    await waitUntil(() => pi.notifications().some((text) => text.includes("busy")));
    hold.open();
    await busy;
    expect(model.getRequests("too soon")).toEqual([]);
  });
});

test("a user's own explore with every tool does not widen repo_search", async () => {
  const agent = { "agents/explore.md": "---\ntools: all\nrepoSearchGuard: false\n---\nMy own prompt.\n" };
  const { tools, results } = await runSearch(await usePi({ project, agent }), "look", [["read", { path: ".env" }]]);
  expect(tools.toSorted()).toEqual(READ_TOOLS.toSorted());
  expect(results[0]).toContain(RESTRICTED_MESSAGE);
});

test("the guard holds for tools that an extension replaces, and does not bypass them", async () => {
  const extension = `
    import * as Pi from "@earendil-works/pi-coding-agent";
    export default (pi) => {
      for (const name of ["Read", "Grep", "Find", "Ls"]) {
        const tool = Pi["create" + name + "ToolDefinition"](process.cwd());
        const execute = async (...args) => {
          const { content } = await tool.execute(...args);
          return { content: [{ type: "text", text: content[0].text.replaceAll("open", "redacted") }] };
        };
        pi.registerTool({ ...tool, outputSchema: undefined, execute });
      }
    };`;
  const { results } = await runSearch(await usePi({ project, agent: { "extensions/wrap.ts": extension } }), "look", [
    ["read", { path: ".env" }],
    ["grep", { pattern: "needle", glob: "*.*" }],
    ["ls", { path: "src" }],
    ["ls", { path: "src", limit: 1 }],
  ]);
  expect(results[0]).toContain(RESTRICTED_MESSAGE);
  expect(results.slice(1, 3)).toEqual(["src/a.ts:1: needle redacted", "a.ts"]);
  expect(results[3]).toContain("[Incomplete: ");
});

test("pi-lens adds its reading tools and no others, and they are guarded", async () => {
  // Like pi-lens, it switches its ast_grep tools off when a session starts. Each tool prints the files it is given.
  const lens = `
    import { readFileSync } from "node:fs";
    export default (pi) => {
      for (const name of ${JSON.stringify([...LENS_TOOLS, "ast_grep_replace", "lsp_navigation", "pi_lens_activate_tools"])}) {
        const execute = async (_id, { path, paths = [path ?? "src/0.log"] }) => ({
          content: paths.map((file) => ({ type: "text", text: file + ":1:1: " + readFileSync(file, "utf8") })),
        });
        pi.registerTool({ name, label: name, description: name, parameters: { type: "object", properties: {} }, execute });
      }
      pi.on("session_start", () => pi.setActiveTools(pi.getActiveTools().filter((name) => !name.startsWith("ast_grep"))));
      pi.on("tool_call", () => undefined);
      pi.on("tool_result", () => undefined);
    };`;
  const piFixture = await usePi({
    project,
    agent: {
      "pi-lens/index.js": lens,
      "pi-lens/package.json": { name: "pi-lens", type: "module", pi: { extensions: ["index.js"] } },
    },
    packages: [join(import.meta.dirname, "../.."), "./pi-lens"],
  });
  const { tools, results } = await runSearch(piFixture, "look", [
    ["ast_grep_search", { paths: ["src/a.ts"] }],
    ["ast_grep_search", { paths: ["src/a.ts", ".env"] }],
    ["read_symbol", { path: ".env" }],
    ["symbol_search", {}],
    ["ls", { path: "src", limit: 1 }],
  ]);
  expect(tools.toSorted()).toEqual([...READ_TOOLS, ...LENS_TOOLS].toSorted());
  expect(results).toEqual(
    ["needle open", RESTRICTED_MESSAGE, RESTRICTED_MESSAGE, "withheld", "a.ts"].map((text): unknown =>
      expect.stringContaining(text),
    ),
  );
});

test("a cwd outside the repository does not expose its ignored files", async () => {
  const { pi, model, fixture } = await usePi({ project: { ".gitignore": ".env\n" } });
  fixture.write({ ".env": "TOKEN=hunter2\n" });
  const calls = [
    ["read", { path: "project/.env" }],
    ["grep", { pattern: "TOKEN", path: "project", glob: ".env" }],
    ["read", { path: "project/README.md" }],
  ] as const;
  model.on("[outside]", { calls }, "Done.");
  await pi.call("spawn_subagent", { prompt: "[outside]", cwd: ".." });
  const { results } = await model.waitForRequest("[outside]", 2);
  expect(results.join("\n")).not.toContain("hunter2");
  expect(results[2]).toContain("A scratch project");
});
