import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { makeFixture, runMing, MING_CLI, ROOT, runCommand, type Fixture } from "../support/harness.ts";

const COMMANDS = [
  "run",
  "batch",
  "chain",
  "research",
  "roles",
  "list",
  "show",
  "watch",
  "wait",
  "send",
  "cancel",
  "prune",
  "doctor",
];

let fixture: Fixture;
beforeAll(async () => {
  fixture = await makeFixture({ project: { "spy.js": "require('fs').writeFileSync('started', '')" } });
  // Replaces Pi, and writes a marker file if it is started.
  fixture.env.MING_PI = `${fixture.cwd}/spy.js`;
});
afterAll(() => fixture.close());

describe("help", () => {
  test("names every command, without colour in a pipe", async () => {
    const { code, stdout } = await runMing(fixture, ["--help"]);
    expect(code).toBe(0);
    for (const command of COMMANDS) expect(stdout).toMatch(new RegExp(`^  ${command}\\b.* {2}[A-Z]`, "m"));
    expect(stdout).not.toContain("\x1b");
    expect(stdout).toContain("\n\nEXAMPLES");
    expect(await runMing(fixture, [])).toMatchObject({ code: 0, stdout });
    expect(await runMing(fixture, ["help"])).toMatchObject({ code: 0, stdout });
  });

  test.each(COMMANDS)("of %s has an example and describes each option, as docs/cli.md does", async (command) => {
    const { code, stdout } = await runMing(fixture, [command, "--json", "--help"]);
    expect(code).toBe(0);
    expect(stdout).toMatch(new RegExp(`EXAMPLES\n  ming ${command}`));
    const [commandHelp] = stdout.split("GLOBAL FLAGS");
    const optionLines = commandHelp!.split("\n").filter((line) => line.startsWith("  --"));
    expect(optionLines.join()).toContain("--json");
    const documentation = readFileSync(join(ROOT, "docs/cli.md"), "utf8");
    expect(documentation).toContain(`ming ${command}`);
    for (const line of optionLines) {
      expect(line).toMatch(/^ {2}--\S+( [A-Z]+)? {2,}\w+/);
      expect(documentation).toContain(line.trim().split(" ")[0]);
    }
  });

  test("--version prints the package version", async () => {
    expect(await runMing(fixture, ["--version"])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
  });

  test("bash completes commands and options", async () => {
    const script = (await runMing(fixture, ["--completions", "bash"])).stdout;
    const completeWords = (...words: string[]) => {
      const call = `COMP_LINE="${words.join(" ")}"; COMP_WORDS=(${words.join(" ")}); COMP_CWORD=${words.length - 1}; $(complete -p ming | grep -o '_ming\\w*') ming ${words.at(-1)} ${words.at(-2)}`;
      return execFileSync("bash", ["-c", `${script}\n${call}; echo "\${COMPREPLY[@]}"`], { encoding: "utf8" }).trim();
    };
    expect(completeWords("ming", "doc")).toBe("doctor");
    expect(completeWords("ming", "run", "--res")).toBe("--resume-from");
    expect((await runMing(fixture, ["--completions", "zsh"])).stdout).toMatch(/--file\[.*_files/);
    for (const shell of ["bash", "zsh", "fish"]) {
      const { stdout } = await runMing(fixture, ["--completions", shell]);
      expect(stdout).toContain("resume-from");
      expect(stdout).not.toMatch(/wizard|log-level/);
    }
  });
});

describe("a usage error prints one line to stderr, exits with 2 and starts no process", () => {
  const expectRefusal = (exit: Awaited<ReturnType<typeof runMing>>, message: string) => {
    expect(exit).toMatchObject({ code: 2, stdout: "" });
    expect(exit.stderr).toMatch(/^ming: [^\n]+\n$/);
    expect(exit.stderr).toContain(message);
    expect(fixture.exists("started")).toBe(false);
  };

  test.each([
    [["lsit"], 'Did you mean "list"?'],
    [["upgrade"], 'Unknown command "upgrade". See'],
    [["Where is the login?"], 'put "run" before it'],
    [["--json", "list"], "Options follow the command"],
    [["--completions", "csh"], "zsh"],
    [["run", "--jsno"], 'Did you mean "--json"?'],
    [["run", "--wizard"], 'Unknown option "--wizard"'],
    [["run", "hello", "--deadline", "5"], 'Unknown option "--deadline". To pass it as text'],
    [["run", "hello", "--role"], "Missing value for flag --role"],
    [["run", "hello", "--role", " "], "Invalid value for flag --role"],
    [["run", "hello", "--role", "--json"], "Missing value for flag --role"],
    [["run", "hello", "--role=a", "--role=b"], "at most 1 value"],
    [["run", "hello", "--worktree=maybe"], '--worktree: "maybe"'],
    [["run", "fix", "the", "bug"], 'Unexpected argument "the bug". Quote text'],
    [["run", "hello", "--thinking", "hard"], '--thinking: "hard"'],
    [["run", "hello", "--cwd", "README.md"], '"README.md" is not an accessible directory'],
    [["run", "hello", "--resume-from", "../x"], "No stored run"],
    [["run", " "], "The prompt is empty"],
    [["run"], "The prompt is empty"],
    [["research", "why", "--timeout", "2h"], "up to 60m"],
    [["batch"], "Missing required argument: FILE"],
    [["batch", "none.json"], "none.json: The file cannot be read"],
    [["batch", "-", "--concurrency", "7"], "1 to 6"],
    [["list", "--limit", "0"], "a whole number above 0"],
    [["run", "x", "--max-cost", "0"], "a number above 0"],
    [["wait"], "ID"],
    [["list", "--status", "done"], '"failed" | "cancelled"'],
    [["show", "\x1b[2Jabc"], "␛[2Jabc"],
    [["prune", "--older-than", "soon"], "12h"],
  ])("%j", async (args, message) => expectRefusal(await runMing(fixture, args), message));

  test.each([
    ["batch", '[\n{"id" "a"}]', "standard input:2: This is not valid JSON"],
    ["batch", '{"tasks": []}', "not a JSON array"],
    ["batch", '[{"id": "log", "task": "x"}]', 'In task 1 ("log"): paths is missing'],
    ["batch", '[{"id": "log", "task": "x", "paths": ["a"], "kind": "write"}]', '"implementation" or "research"'],
    [
      "chain",
      '[{"agent": "plan", "task": "x"}, {"agnet": "plan", "task": "x"}]',
      'In step 2: agnet is not a known key. Did you mean "agent"?',
    ],
    ["chain", Buffer.from("\ufeff[]", "utf16le"), "not UTF-8"],
  ])("%s file %#", async (command, input, message) =>
    expectRefusal(await runMing(fixture, [command, "-"], { input }), message),
  );

  test("unbounded input", async () => {
    expectRefusal(
      await runCommand(fixture, "sh", ["-c", 'yes 2>/dev/null | "$0" "$1" run', process.execPath, MING_CLI]),
      "over 4 MB",
    );
  });

  test.each(["run", "research", "batch", "chain"])("%s in a subagent's shell", async (command) => {
    const exit = await runMing(fixture, [command, "x"], { env: { PI_SUBAGENT_CHILD: "1" } });
    expectRefusal(exit, "A subagent cannot start another");
  });

  test("MING_PI is a missing file", async () => {
    expectRefusal(
      await runMing(fixture, ["run", "hello"], { env: { MING_PI: "/no/pi" } }),
      "Pi was not found at /no/pi",
    );
  });
});
