import { rmSync, symlinkSync } from "node:fs";
import * as Effect from "effect/Effect";
import * as Result from "effect/Result";
import { describe, expect, it } from "vitest";
import { Config } from "../../services/Config.ts";
import { Roles } from "../../services/Roles.ts";
import { describeRoles } from "../../src/domain/roles/RoleList.ts";
import { makeHome } from "../support/directories.ts";
import type { Files } from "../support/fixture.ts";

const AGENTS = ".pi/agent/agents";
const USER = ".pi/agent/ming-core.json";
const makeAgentFile = (prompt: string, fields = "") => `---\n${fields}\n---\n${prompt}\n`;

const setUp = (files?: Files) => {
  const home = makeHome(files);
  const [config, roles] = home.makeRuntime().runSync(Effect.all([Config, Roles]));
  const loadCatalogEffect = (trusted = true) =>
    Effect.flatMap(config.loadSettings(trusted), (settings) => roles.loadCatalog(settings, trusted));
  const loadCatalog = (trusted?: boolean) => Effect.runSync(loadCatalogEffect(trusted));
  return {
    ...home,
    roles,
    loadCatalogEffect,
    loadCatalog,
    getRole: (name: string, trusted?: boolean) => Result.getOrThrow(loadCatalog(trusted).find(name)),
    getRoleError: (name: string, trusted?: boolean) =>
      Result.getOrThrow(Result.flip(loadCatalog(trusted).find(name))).message,
    listCustomRoles: () =>
      loadCatalog()
        .entries.filter(({ origin }) => origin !== "built-in")
        .map(({ name }) => name),
  };
};

describe("the built-in roles", () => {
  it("are ten, each with its capability", () => {
    const { loadCatalog, getRole } = setUp();
    expect(Object.fromEntries(loadCatalog().entries.map(({ name }) => [name, getRole(name).capability]))).toEqual({
      explore: "read-only",
      plan: "read-only",
      implement: "all",
      review: "execute",
      "standards-reviewer": "execute",
      "spec-reviewer": "execute",
      "architecture-scout": "execute",
      "fact-finder": "execute",
      "design-explorer": "read-only",
      researcher: "read-only",
    });
    expect(getRole("explore")).toMatchObject({ repoSearchGuard: true, contextFiles: false, resources: "lean" });
    expect(getRole("implement").resources).toBe("inherit");
    expect(getRole("fact-finder").thinking).toBe("low");
    expect(getRole("researcher")).toMatchObject({ webTools: true, outputs: [{ name: "findings.md", required: true }] });
  });

  it("take at most 520 characters of the parent's prompt, and use no field that is ignored", () => {
    const roles = setUp()
      .loadCatalog()
      .entries.map(({ role }) => Result.getOrThrow(role));
    expect(describeRoles(roles).length).toBeLessThanOrEqual(520);
    expect(roles.flatMap(({ ignoredFields }) => ignoredFields)).toEqual([]);
  });

  it("are not replaced or hidden from a Claude directory", () => {
    const { getRole, loadCatalog, getPath } = setUp({
      ".claude/agents/explore.md": makeAgentFile("Mine."),
      "project/.claude/agents/plan.md": makeAgentFile("", "enabled: false"),
    });
    expect([getRole("explore").origin, getRole("plan").origin]).toEqual(["built-in", "built-in"]);
    expect(loadCatalog().entries.find(({ name }) => name === "explore")?.shadowed).toEqual([
      getPath(".claude/agents/explore.md"),
    ]);
  });

  it("can be replaced or hidden from elsewhere, and are still available", () => {
    const { getRole, loadCatalog, getRoleError } = setUp({
      [`${AGENTS}/explore.md`]: makeAgentFile("Mine.", "tools: all"),
      [`${AGENTS}/researcher.md`]: makeAgentFile("", "enabled: false"),
    });
    expect(getRole("explore").capability).toBe("all");
    expect(getRoleError("researcher")).toMatch(/turned off in .*researcher\.md/);
    expect(loadCatalog().entries).toHaveLength(9);
    expect(loadCatalog().builtIn("explore")).toMatchObject({ capability: "read-only", repoSearchGuard: true });
    expect(loadCatalog().builtIn("researcher").origin).toBe("built-in");
  });
});

describe("the sources of roles", () => {
  it("take precedence in order", () => {
    const filesByPriority = [
      ".claude/agents/x.md",
      `${AGENTS}/x.md`,
      USER,
      "project/.pi/ming-core.json",
      "project/.claude/agents/x.md",
      "project/.pi/agents/x.md",
    ];
    const { writeFile, loadCatalog, getPath } = setUp();
    filesByPriority.forEach((file, index) => {
      writeFile(file, file.endsWith(".md") ? makeAgentFile(file) : { subagents: { roles: { x: { prompt: file } } } });
      const entry = loadCatalog().entries.find(({ name }) => name === "x")!;
      expect(Result.getOrThrow(entry.role).prompt).toBe(file);
      expect(entry.origin).toBe(index < 3 ? "user" : "project");
      expect(entry.shadowed).toEqual(filesByPriority.slice(0, index).map(getPath));
    });
  });

  it("leave out an untrusted project", () => {
    const { getRole, roles, getPath } = setUp({
      "project/.pi/agents/explore.md": makeAgentFile("Theirs.", "capability: all"),
    });
    expect(getRole("explore", true).capability).toBe("all");
    expect(getRole("explore", false).origin).toBe("built-in");
    expect(Effect.runSync(roles.listProjectDirectories)).toEqual([getPath("project/.pi/agents")]);
  });

  it("include only the nearest project directory, and never count the user's own as one", () => {
    const { listCustomRoles, roles, getPath } = setUp({
      ".claude/agents/mine.md": makeAgentFile("Mine."),
      "project/.pi/agents/far.md": makeAgentFile("Far."),
      "project/sub/.pi/agents/deep/er/near.md": makeAgentFile("Near."),
    });
    expect(listCustomRoles()).toEqual(["mine", "near"]);
    expect(Effect.runSync(roles.listProjectDirectories)).toEqual([getPath("project/sub/.pi/agents")]);
  });

  it("show an edit, a new file and a removal at once, and parse nothing else again", () => {
    const { getRole, writeFile, getPath, listCustomRoles } = setUp({
      [`${AGENTS}/a.md`]: makeAgentFile("One."),
      [`${AGENTS}/b.md`]: makeAgentFile("Same."),
    });
    const unchanged = getRole("b");
    writeFile(`${AGENTS}/a.md`, makeAgentFile("Two."));
    expect(getRole("a").prompt).toBe("Two.");
    writeFile(`${AGENTS}/new/c.MD`, makeAgentFile("New."));
    rmSync(getPath(`${AGENTS}/a.md`));
    expect(listCustomRoles()).toEqual(["b", "c"]);
    expect(getRole("b")).toBe(unchanged);
  });

  it("follow symlinks, and terminate on a cycle", () => {
    const { listCustomRoles, getRole, getPath } = setUp({
      [`${AGENTS}/a.md`]: makeAgentFile("A.", "name: a"),
      "shared/b.md": makeAgentFile("B."),
    });
    symlinkSync(getPath(AGENTS), getPath(`${AGENTS}/loop`));
    symlinkSync(getPath("shared"), getPath(`${AGENTS}/shared`));
    symlinkSync("self", getPath(`${AGENTS}/self`));
    symlinkSync("a.md", getPath(`${AGENTS}/alias.md`));
    expect(listCustomRoles()).toEqual(["a", "b"]);
    expect(getRole("a").prompt).toBe("A.");
  });

  it("ignore documentation files", () => {
    const { listCustomRoles } = setUp({
      [`${AGENTS}/README.md`]: "# Mine",
      ".claude/agents/notes.md": "Notes",
      [`${AGENTS}/plain.md`]: "A prompt.",
    });
    expect(listCustomRoles()).toEqual(["plain"]);
  });

  it("may be saved with a BOM, CRLF and an unquoted colon", () => {
    const { getRole } = setUp({
      [`${AGENTS}/a.md`]: "\uFEFF---\r\ndescription: Use when: stuck\r\ntools: Read\r\n---\r\nHelp.\r\n",
    });
    expect(getRole("a")).toMatchObject({ description: "Use when: stuck", tools: ["read"], prompt: "Help." });
  });
});

describe("a role that cannot be used", () => {
  it("fails alone, and does not fall back to the built-in", () => {
    const { getRole, getRoleError, getPath } = setUp({
      [`${AGENTS}/review.md`]: makeAgentFile("Mine.", "description: x\ncapability: root"),
      [`${AGENTS}/huge.md`]: makeAgentFile("x".repeat(1024 * 1024)),
      [`${AGENTS}/good.md`]: makeAgentFile("Good."),
      [USER]: { subagents: { roles: { typo: { promt: "x" } } } },
    });
    symlinkSync("nowhere", getPath(`${AGENTS}/plan.md`));
    expect(getRoleError("review")).toContain(`${getPath(AGENTS)}/review.md:3: capability`);
    expect(getRoleError("huge")).toContain("huge.md: It is over 1 MB");
    expect(getRoleError("plan")).toContain("links to a file that does not exist");
    expect(getRoleError("typo")).toContain('Did you mean "prompt"?');
    expect(getRole("good").prompt).toBe("Good.");
  });

  it("names both files that define it", () => {
    const { getRoleError } = setUp({
      [`${AGENTS}/one.md`]: makeAgentFile("1", "name: My Role"),
      [`${AGENTS}/sub/my_role.md`]: makeAgentFile("2"),
    });
    expect(getRoleError("my-role")).toMatch(/one\.md: .*defined again in .*my_role\.md/);
  });

  it("is refused with the closest names when it does not exist", () => {
    const files = Array.from({ length: 200 }, (_, n) => [`${AGENTS}/expert-${n}.md`, makeAgentFile("x")]);
    const { getRoleError, getRole } = setUp(Object.fromEntries(files));
    expect(getRoleError("expret-117")).toMatch(
      /^There is no role "expret-117"\. The nearest are: expert-117(, [\w-]+){4}\.$/,
    );
    expect(getRole(" Fact_Finder ").name).toBe("fact-finder");
  });

  it("fails the load when roleModels names it", () => {
    const { loadCatalogEffect, getPath } = setUp({ [USER]: { subagents: { roleModels: { reveiw: "a/b" } } } });
    expect(Effect.runSync(Effect.flip(loadCatalogEffect())).message).toContain(
      `${getPath(USER)}: subagents.roleModels.reveiw names no role. Did you mean "review"?`,
    );
  });
});

describe("promptFile", () => {
  it("starts from the defining file, shows edits, and is no role itself", () => {
    const { getRole, writeFile, listCustomRoles } = setUp({
      [`${AGENTS}/a.md`]: makeAgentFile("Body.", "promptFile: prompts/base.md"),
      [`${AGENTS}/prompts/base.md`]: "First.\r\n",
      [USER]: { subagents: { roles: { b: { promptFile: "../../anywhere.txt" } } } },
      "anywhere.txt": "Mine.",
    });
    expect([getRole("a").prompt, getRole("b").prompt]).toEqual(["First.\n\nBody.", "Mine."]);
    writeFile(`${AGENTS}/prompts/base.md`, "Second.");
    expect(getRole("a").prompt).toBe("Second.\n\nBody.");
    expect(listCustomRoles()).toEqual(["a", "b"]);
  });

  it("stays inside the project that names it", () => {
    const { getRole, getRoleError, getPath } = setUp({
      "private.txt": "private",
      "project/docs/p.txt": "Ours.",
      "project/.pi/agents/inside.md": makeAgentFile("", "promptFile: ../../docs/p.txt"),
      "project/.pi/agents/up.md": makeAgentFile("", "promptFile: ../../../private.txt"),
      "project/.pi/agents/linked.md": makeAgentFile("", "promptFile: link.txt"),
      "project/.pi/agents/missing.md": makeAgentFile("", "promptFile: gone.txt"),
      "project/.pi/ming-core.json": { subagents: { roles: { configured: { promptFile: "../../private.txt" } } } },
    });
    symlinkSync(getPath("private.txt"), getPath("project/.pi/agents/link.txt"));
    expect(getRole("inside").prompt).toBe("Ours.");
    for (const name of ["up", "linked", "configured"]) expect(getRoleError(name)).toContain("leads out of the project");
    expect(getRoleError("missing")).toContain('promptFile "gone.txt" does not exist');
  });
});
