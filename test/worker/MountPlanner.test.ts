import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mentionsRefusedWrite } from "../../src/domain/sandbox/RefusedWrite.ts";
import { writeFiles } from "../support/fixture.ts";
import { useRepository } from "../support/repository.ts";
import { makeSandboxedShell } from "../support/sandbox.ts";

const FILES = {
  ".gitignore": ".env\ndist/\n*.tsbuildinfo\n",
  "top.txt": "t",
  "src/own.txt": "o",
  "src/other.txt": "o",
  "lib/deep/d.txt": "d",
  "packages/app/package.json": {},
  "packages/app/index.js": "",
};

async function expectOutcomes(
  runCommand: ReturnType<typeof makeSandboxedShell>,
  { refused, allowed }: { refused: string[]; allowed: string[] },
) {
  for (const command of refused) {
    const { status, output } = await runCommand(command);
    expect.soft([status !== 0, mentionsRefusedWrite(output)], `${command}: ${output}`).toEqual([true, true]);
  }
  for (const command of allowed) expect.soft(await runCommand(command), command).toMatchObject({ status: 0 });
}

test("a task changes its claim, ignored directories and build outputs, and no other existing file", async () => {
  const { repo, runShell } = useRepository(FILES);
  writeFiles(repo, { ".env": "", "notes.txt": "", "lib/dist/x": "", "a.tsbuildinfo": "", "nested/n.txt": "" });
  runShell("git init -q nested; ln -s src/own.txt link; ln -s top.txt top-link");
  await expectOutcomes(makeSandboxedShell(repo, { scopePaths: ["src/own.txt", "new/dir"] }), {
    refused: [
      ...[".env", "notes.txt", "top-link", "src/other.txt", "lib/new", "nested/n.txt"].map((file) => `echo > ${file}`),
      "sed -i s/o/x/ src/other.txt",
      "rm -r lib",
      "rm packages/app/index.js",
    ],
    allowed: [
      "sed -i s/o/x/ src/own.txt && echo > link && git add src/own.txt && git commit -qm Own",
      "mkdir -p new/dir && echo > new/dir/f && rm src/own.txt",
      "echo > lib/dist/x && rm a.tsbuildinfo && mkdir packages/app/out",
      "rmdir packages/app/out",
    ],
  });
});

test("paths that appear between two commands are classified by Git", async () => {
  const { repo } = useRepository(FILES);
  const runCommand = makeSandboxedShell(repo, { scopePaths: [] });
  await runCommand("true");
  writeFiles(repo, { "dist/x": "", "saved.txt": "" });
  await expectOutcomes(runCommand, { refused: ["echo > saved.txt"], allowed: ["rm -r dist"] });
});

test("any other writer is kept out of others' claims only", async () => {
  const { repo } = useRepository(FILES);
  writeFiles(repo, { "lib/dist/x": "", "dist/claimed": "" });
  await expectOutcomes(makeSandboxedShell(repo, { claimedPaths: ["lib", "src/other.txt", "dist/claimed", "absent"] }), {
    refused: ["echo > lib/deep/d.txt", "echo > lib/deep/new", "rm src/other.txt", "echo > dist/claimed"],
    allowed: ["sed -i s/o/x/ src/own.txt top.txt", "echo > lib/dist/x"],
  });
});

test("a directory outside Git is protected too", async () => {
  const { repo } = useRepository(FILES);
  rmSync(join(repo, ".git"), { recursive: true });
  writeFiles(repo, { "node_modules/x": "", "lib/build/x": "" });
  await expectOutcomes(makeSandboxedShell(repo, { scopePaths: [], isGitReadOnly: true }), {
    refused: ["echo > top.txt", "rm lib/deep/d.txt"],
    allowed: ["rm -r node_modules lib/build/x", "mkdir packages/app/dist"],
  });
});

test("past the mount limit, claims and directories come first, and the plan says that it is incomplete", async () => {
  const names = Array.from({ length: 300 }, (_, index) => `file-${index + 100}`);
  const { repo } = useRepository({ ...FILES, ...Object.fromEntries(names.map((name) => [name, ""])) });
  const runCommand = makeSandboxedShell(repo, { scopePaths: [], claimedPaths: ["top.txt"] });
  await expectOutcomes(runCommand, { refused: ["echo > top.txt", "echo > src/own.txt"], allowed: [] });
  expect((await runCommand("true")).plan).toMatchObject({ isComplete: false, mounts: { length: 200 } });
});
