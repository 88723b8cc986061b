import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { describe, expect, it } from "@effect/vitest";
import { checkShellScript } from "../../src/domain/permissions/CommandCheck.ts";
import { makePathRuleMatcher } from "../../src/domain/permissions/Patterns.ts";
import { findRestriction, findStrictestRule, selectRules } from "../../src/domain/permissions/Permission.ts";
import { findProgram } from "../../src/platform/ProgramSearch.ts";
import { makeTextArbitrary } from "../support/arbitraries.ts";
import { makeHome } from "../support/directories.ts";
import { parseRoleFields } from "../support/roles.ts";

const makeCommandJudge = (fields: string, tool = "bash") => {
  const rules = selectRules(parseRoleFields(fields).permissions, tool);
  return (script: string) =>
    findStrictestRule(checkShellScript(rules, tool, script).map(({ rule }) => rule))?.action ?? "allow";
};

describe("a list of allowed commands", () => {
  const judgeCommand = makeCommandJudge(
    "tools: Bash(git diff:*), Bash(git status), Bash(git branch -d *), Bash(cat *)",
  );

  it.each([
    "git diff",
    "git  diff --stat 'a b' \"$HOME\" *.ts",
    "git status && git diff | cat -n 2>&1 >/dev/null # done",
    "git diff \\\n  --stat",
    "git diff \"$(git status)\" '`x` ${y@P} > z$'",
    "git branch -d old",
    "cat <<'END'\n$(touch x)\nEND\ngit status",
  ])("allows %j", (script) => {
    expect(judgeCommand(script)).toBe("allow");
  });

  it.each([
    "touch x",
    "git difftool",
    "git status --short",
    "git branch -D old",
    "git diff; touch x",
    "git diff & touch x",
    "git diff\ntouch x",
    "git diff | tee x",
    "git diff $(touch x)",
    "git diff `touch x`",
    "git diff <(touch x)",
    "git diff > x",
    "git diff >& x",
    "> x",
    "PAGER=x git diff",
    "./git diff",
    "$COMMAND diff",
    "git diff ${x:=y}",
    "git diff $((x))",
    "git diff 'unclosed",
    "git diff\r#; touch x",
    "cat <<END\n$(touch x)\nEND",
  ])("refuses %j", (script) => {
    expect(judgeCommand(script)).toBe("deny");
  });

  it("reads only plain PowerShell commands", () => {
    const judgePowerShell = makeCommandJudge("tools: PowerShell(git diff:*)", "powershell");
    expect(["git diff --stat", "git diff @(ni x)"].map(judgePowerShell)).toEqual(["allow", "deny"]);
  });

  const judgeStub = makeCommandJudge("tools: Bash(ok:*)");
  const tokens = [
    ..." \n;|&()'\"#\\$<>`{}".split(""),
    " ",
    " ",
    "ok ",
    "; ok ",
    "bad",
    "$(",
    "<<E",
    "\nE\n",
    "''",
    "2>&1",
  ];
  it.prop(
    "allows no script in which Bash runs another command or writes a file",
    [makeTextArbitrary(tokens, 8)],
    ([text]) => {
      const script = `ok ${text} bad`;
      if (judgeStub(script) !== "allow" || !/[#\\$<>`(\n]/.test(text)) return;
      const { cwd } = makeHome().runtimePaths;
      // With an empty PATH, no program can run.
      const stubs = `PATH=/dev/null; ok() { :; }; command_not_found_handle() { echo "$1" >&3; }\n`;
      const { output } = spawnSync(findProgram("bash")!, ["-c", stubs + script], {
        cwd,
        stdio: ["ignore", "ignore", "ignore", "pipe"],
      });
      expect([String(output[3]), readdirSync(cwd)]).toEqual(["", []]);
    },
    { arbitrary: { seed: 31, runs: 1500, size: 8 } },
  );

  it.each(["a ", "(", "'", "cat;", "$(", "sh -c ", "\n"])("terminates on %j repeated to a large size", (token) => {
    expect(judgeCommand(`${token.repeat(100_000 / token.length)} touch x`)).toBe("deny");
  });
});

describe("a list of denied commands", () => {
  const judgeCommand = makeCommandJudge(
    'tools: bash\npermission: { bash: { "rm *": deny, "rm *.tmp": allow, "git push*": ask, "curl * | sh": deny } }',
  );

  it.each([
    ["ls $HOME > list.txt; [ -f x ] && npm test", "allow"],
    ["rm a.tmp", "allow"],
    ["bash build.sh", "allow"],
    ["git push origin", "ask"],
    ["git -C app push", "ask"],
    ["git $SUBCOMMAND", "ask"],
    ["git push; rm x", "deny"],
    ["r'm' x", "deny"],
    ["/bin/rm x", "deny"],
    ["A=1 sudo rm x", "deny"],
    ["if true; then rm x; fi", "deny"],
    ["find . -exec rm {} +", "deny"],
    ["sh -c 'rm x'", "deny"],
    ["echo 'rm x' | sh", "deny"],
    ["$COMMAND x", "deny"],
    ["echo `date`", "deny"],
  ])("judges %j as %s", (script, action) => {
    expect(judgeCommand(script)).toBe(action);
  });

  it("does not parse scripts if no rule has a pattern", () => {
    expect(makeCommandJudge("permission: { bash: allow }")("echo `date`")).toBe("allow");
  });

  it("cannot widen the tool list", () => {
    expect(makeCommandJudge("tools: Bash(ls:*)\npermission: { bash: allow }")("touch x")).toBe("deny");
  });

  it("allows only the listed commands of a shell that the block itself grants", () => {
    expect(["ls", "touch x"].map(makeCommandJudge("permission: { bash: { ls: allow } }"))).toEqual(["allow", "deny"]);
  });
});

describe("path patterns", () => {
  const context = { roots: ["/worktree", "/project"], cwd: "/other", home: "/home/me" };

  it.each([
    ['permission: { edit: { "*": deny, "docs/*.md": allow } }', "/project/docs/a/b.md", "allow"],
    ['permission: { edit: { "*": deny, "docs/*.md": allow } }', "/worktree/docs/b.md", "allow"],
    ['permission: { edit: { "*": deny, "docs/*.md": allow } }', "/other/docs/b.md", "deny"],
    ['permission: { edit: { "*": allow, "*.env": deny } }', "/project/app/.ENV", "deny"],
    ['permission: { edit: { "*": allow, "**/*.key": ask } }', "/project/a.key", "ask"],
    ['permission: { edit: { "*": allow, "secrets/*": deny } }', "/other/secrets/a", "deny"],
    ['permission: { edit: { "*": allow, "~/notes/*": deny } }', "/home/me/notes/a", "deny"],
    ['permission: { path: { "*.env": deny }, write: allow }', "/project/.env", "deny"],
    ["tools: Edit(docs/*.md)", "/project/docs/b.md", "allow"],
    ["tools: Edit(docs/*.md)", "/project/docs/a/b.md", "deny"],
    ["tools: Edit(/docs/**)", "/docs/b.md", "deny"],
    ["tools: Edit(*.md)", "/elsewhere/b.md", "deny"],
    ["disallowedTools: Edit(.env)", "/project/app/.env", "deny"],
    ["disallowedTools: Edit(./secrets)", "/project/secrets/.key", "deny"],
    ["disallowedTools: Edit(./secrets)", "/project/app/secrets", "allow"],
    ["disallowedTools: Edit(//etc/**)", "/etc/hosts", "deny"],
    ["disallowedTools: Edit(~/.config/**)", "/home/me/.config/a", "deny"],
  ])("%s: writing %s is %s", (fields, path, action) => {
    const rules = selectRules(parseRoleFields(fields).permissions, "write");
    expect(findRestriction(rules, makePathRuleMatcher(path, context))?.action ?? "allow").toBe(action);
  });
});
