import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { DefaultPackageManager, SettingsManager } from "@earendil-works/pi-coding-agent";
import { describe, expect, it } from "@effect/vitest";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import { Config } from "../../services/Config.ts";
import { Roles } from "../../services/Roles.ts";
import { listPackageRoleDirectories } from "../../src/shared/PackageRoles.ts";
import { startApp } from "../support/app.ts";
import { makeHome } from "../support/directories.ts";
import { type Files, writeFiles } from "../support/fixture.ts";
import { makeAgentFile } from "../support/roles.ts";

const MANIFEST = { pi: { subagents: { agents: ["./roles", "../outside"] } } };

const loadCatalog = (files: Files, trusted: boolean) => {
  const [config, roles] = makeHome(files)
    .makeRuntime()
    .runSync(Effect.all([Config, Roles]));
  return Effect.runSync(
    Effect.flatMap(config.loadSettings(trusted), (settings) => roles.loadCatalog(settings, trusted)),
  );
};

describe("role sources", () => {
  it.each([true, false])("include packages and .agents/agents, in a project with trusted=%s", (trusted) => {
    const files = {
      ".pi/agent/settings.json": { packages: [{ source: "npm:pack@1.0.0" }, "npm:absent"] },
      ".pi/agent/npm/node_modules/pack/package.json": MANIFEST,
      ".pi/agent/npm/node_modules/pack/roles/a.md": "package",
      ".pi/agent/npm/node_modules/pack/roles/b.md": "package",
      ".pi/agent/npm/node_modules/pack/roles/plan.md": "package",
      ".pi/agent/npm/node_modules/outside/e.md": "outside",
      ".agents/agents/b.md": "user",
      "project/.agents/agents/c.md": "project",
      "project/sub/.pi/settings.json": { packages: ["../local"] },
      "project/sub/local/package.json": MANIFEST,
      "project/sub/local/roles/d.md": "project package",
    };
    const origins = Object.fromEntries(loadCatalog(files, trusted).entries.map(({ name, origin }) => [name, origin]));
    expect(["a", "b", "c", "d", "e", "plan"].map((name) => origins[name])).toEqual(
      trusted
        ? ["package", "user", "project", "package", undefined, "built-in"]
        : ["package", "user", undefined, undefined, undefined, "built-in"],
    );
  });

  it.each([
    ["npm:@acme/pack@^1", "npm/node_modules/@acme/pack"],
    ["git:example.com/acme/pack@v1", "git/example.com/acme/pack"],
    ["git:git@example.com:acme/pack.git", "git/example.com/acme/pack"],
    ["https://example.com/acme/pack", "git/example.com/acme/pack"],
    ["ssh://git@example.com:2222/acme/pack.git@v1", "git/example.com/acme/pack"],
    ["./pack", "pack"],
  ])("find the package %s where Pi installs it", (source, directory) => {
    const { cwd, agentDir } = makeHome().runtimePaths;
    writeFiles(agentDir, { "settings.json": { packages: [source] }, [`${directory}/package.json`]: MANIFEST });
    const manager = new DefaultPackageManager({ cwd, agentDir, settingsManager: SettingsManager.inMemory() });
    expect(listPackageRoleDirectories(agentDir).map(({ packageRoot }) => packageRoot)).toEqual([
      manager.getInstalledPath(source, "user"),
    ]);
  });

  it.each(["general-purpose", "Worker"])("suggest implement for %s", (name) => {
    expect(Result.getOrThrow(Result.flip(loadCatalog({}, false).find(name))).message).toMatch(/Use "implement"/);
  });
});

it.effect("a batch whose implement role cannot write is refused", () =>
  Effect.gen(function* () {
    const app = yield* startApp({ roles: { implement: { prompt: "Implement." } } });
    const error = yield* Effect.flip(app.batches.claimed([{ id: "a", task: "Edit a.", paths: ["a.txt"] }], {}));
    expect(error.message).toMatch(/"implement" in .*ming-core\.json has neither edit nor write/);
    expect(app.workers.turns).toEqual([]);
  }),
);

it.effect("a search keeps the restrictions of a replacement for explore", () =>
  Effect.gen(function* () {
    const app = yield* startApp({ roles: { explore: { prompt: "Search.", disallowedTools: "ls, Read(*.key)" } } });
    const { turn } = yield* app.run("search", { purpose: { _tag: "Search" } });
    expect(turn.spec.tools).not.toContain("ls");
    expect(turn.spec.permissions?.rules).toMatchObject([[{ pattern: "*.key", action: "deny" }]]);
  }),
);

describe("a role's memory", () => {
  const roles = { keeper: { prompt: "Keep notes.", memory: "project" } };

  it.effect("adds its first 200 lines to the prompt, and is the only file that the role may write", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ roles });
      const path = join(app.cwd, ".pi/agent-memory/keeper/MEMORY.md");
      const lines = Array.from({ length: 201 }, (_, index) => `fact ${index + 1}.`);
      writeFiles(app.cwd, { [path]: `\uFEFF${lines.join("\r\n")}`, "other.txt": "original" });
      const { turn, job } = yield* app.run("remember", { role: "keeper" });
      expect(turn.spec.systemPrompt).toContain(`<memory>\n${lines.slice(0, 200).join("\n")}\n</memory>`);
      turn.callTool("write", { path: "other.txt", content: "changed" });
      turn.callTool("write", { path, content: "one fact" });
      turn.answer("Done.");
      yield* job.result;
      expect([path, join(app.cwd, "other.txt")].map((file) => readFileSync(file, "utf8"))).toEqual([
        "one fact",
        "original",
      ]);
    }),
  );

  it.effect("keeps what a concurrent run has added", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ roles });
      const path = join(app.cwd, ".pi/agent-memory/keeper/MEMORY.md");
      const runs = yield* Effect.forEach(["first", "second"], (prompt) => app.run(prompt, { role: "keeper" }));
      for (const { turn, job } of runs) {
        turn.callTool("write", { path, content: `${turn.text} draft\n` });
        turn.callTool("write", { path, content: `${turn.text} fact\n` });
        turn.answer("Done.");
        yield* job.result;
      }
      expect(readFileSync(path, "utf8")).toBe("second fact\nfirst fact\n");
    }),
  );

  it.effect("is refused if a project's symlink leads elsewhere", () =>
    Effect.gen(function* () {
      const app = yield* startApp({ roles });
      writeFiles(app.cwd, { ".env": "KEY=1", ".pi/agents/unused.md": makeAgentFile("") });
      mkdirSync(join(app.cwd, ".pi/agent-memory/keeper"), { recursive: true });
      symlinkSync(join(app.cwd, ".env"), join(app.cwd, ".pi/agent-memory/keeper/MEMORY.md"));
      const error = yield* Effect.flip(app.subagents.spawn({ prompt: "remember", role: "keeper" }));
      expect(error.message).toMatch(/MEMORY\.md.*through a symlink/);
    }),
  );
});
