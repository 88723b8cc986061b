// Real build tools must work inside the sandbox, for root and for an unprivileged user.
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT, useFixture, writeFiles } from "../support/harness.ts";
import { makeSandboxedShell } from "../support/sandbox.ts";

const PROJECT = {
  ".gitignore": "node_modules/\ndist/\n*.tsbuildinfo\n__pycache__/\n",
  "package.json": {
    type: "module",
    workspaces: ["packages/*"],
    dependencies: { local: "file:../local-1.0.0.tgz" },
    scripts: { build: "tsc", test: "node --test test/sum.test.js" },
  },
  "tsconfig.json": {
    compilerOptions: { outDir: "dist", rootDir: "src", incremental: true, module: "nodenext", types: [] },
    include: ["src"],
  },
  "src/sum.ts": "export const sum = (a: number, b: number) => a + b;\n",
  "src/other.ts": "export {};\n",
  "test/sum.test.js": 'import "local"; import { sum } from "../dist/sum.js"; if (sum(1, 2) !== 3) throw new Error();',
  "packages/app/package.json": { name: "app", scripts: { build: "mkdir -p dist && echo built > dist/app.js" } },
  "python/pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
  "python/calc/__init__.py": "ANSWER = 42\n",
  "python/tests/test_calc.py": "import calc\ndef test_answer(tmp_path):\n    assert calc.ANSWER == 42\n",
};

const LOOPBACK_SCRIPT = `const server = require("http").createServer((_, response) => response.end()).listen(0, "127.0.0.1",
  () => fetch("http://127.0.0.1:" + server.address().port).then(() => process.exit(0)))`;

/** Each runs twice: the first run creates its outputs, and the second finds them. */
const COMMANDS = [
  "npm ci",
  "npm install --no-audit 2>&1",
  "npm run build && npm run build --workspaces && npm test",
  "npm cache verify",
  "cd python && pytest -q -W error && test -d .pytest_cache",
  "git fetch -q origin && git rev-parse origin/main && git status && git diff && git log -p",
  `node --input-type=commonjs -e '${LOOPBACK_SCRIPT}'`,
];

describe.each([
  ["root", 0],
  ["an unprivileged user", process.getuid?.() || 1000],
])("as %s", (_, uid) => {
  // A user namespace supplies the identity that the developer does not have.
  const identityOptions = ["--unshare-user", "--uid", `${uid}`, ...(uid === 0 ? ["--cap-add", "ALL"] : [])];
  const launcher = process.getuid?.() === uid ? [] : ["bwrap", ...identityOptions, "--dev-bind", "/", "/"];

  test.each([
    ["a reviewer", { scopePaths: [], isGitReadOnly: true }],
    ["a batch task", { scopePaths: ["src/sum.ts", "docs/new"] }],
  ])("npm, tsc, pytest and Git work for %s", async (_name, scope) => {
    const fixture = await useFixture({ project: PROJECT });
    const env = {
      ...fixture.env,
      PATH: [join(ROOT, ".tools/pytest/bin"), fixture.env.PATH].join(delimiter),
      TMPDIR: fixture.root,
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    };
    writeFiles(fixture.root, { "local/package.json": { name: "local", version: "1.0.0" }, "local/index.js": "" });
    const setup = `(cd .. && npm pack ./local) && npm install --package-lock-only && git add -A && git commit -m Lock
      git clone --bare . ../origin.git && git remote add origin ../origin.git`;
    expect(await makeSandboxedShell(fixture.cwd, { env })(setup)).toMatchObject({ status: 0 });

    const runCommand = makeSandboxedShell(fixture.cwd, { ...scope, env, launcher });
    expect((await runCommand("id -u")).output).toBe(`${uid}\n`);
    for (const command of [...COMMANDS, ...COMMANDS]) {
      const { status, output } = await runCommand(command);
      expect.soft(status, `${command}\n${output}`).toBe(0);
    }
    expect((await runCommand("echo > src/other.ts")).output).toContain("Read-only file system");
    expect((await runCommand("npm install && npm uninstall local")).output).toContain("EROFS");
    expect(fixture.git("status", "--short")).toBe("");

    const edit = "sed -i s/sum/add/ src/sum.ts && mkdir -p docs/new && tsc && git commit -qm Edit src/sum.ts";
    expect((await runCommand(edit)).status === 0).toBe(scope.scopePaths.length > 0);
    expect((await runCommand("git commit --allow-empty -m Empty")).status === 0).toBe(scope.scopePaths.length > 0);
  });
});
