import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { formatDirectoryChange, translateCall } from "../../src/worker/policy/CallTranslation.ts";
import { makeHome } from "../support/directories.ts";

const worktree = { repo: "/absent/repo", path: "/absent/repo-worktrees/one" };
const IN_WORKTREE = { project: worktree.repo, cwd: worktree.path, worktree };
const IN_SUBDIRECTORY = { project: worktree.repo, cwd: "/absent/repo/app", worktree: undefined };

test.each([
  [IN_SUBDIRECTORY, "read", "a.txt", "app/a.txt", "/absent/repo/app/a.txt"],
  [IN_SUBDIRECTORY, "read", "../~/a.txt", "./~/a.txt", "/absent/repo/~/a.txt"],
  [IN_SUBDIRECTORY, "read", "../../a.txt", "/absent/a.txt", "/absent/a.txt"],
  [IN_SUBDIRECTORY, "ls", undefined, "app", "/absent/repo/app"],
  [IN_SUBDIRECTORY, "remote_read", "src/a.txt", "src/a.txt", "src/a.txt"],
  [IN_WORKTREE, "write", "a.txt", "a.txt", `${worktree.path}/a.txt`],
  [IN_WORKTREE, "edit", `file://${worktree.path}/a.txt`, "a.txt", `${worktree.path}/a.txt`],
  [IN_WORKTREE, "remote_read", `${worktree.path}/a.txt`, "/absent/repo/a.txt", `${worktree.path}/a.txt`],
  [IN_WORKTREE, "read", "/absent/repo/a.txt", "/absent/repo/a.txt", "/absent/repo/a.txt"],
])(
  "case %#: a gate sees the parent's path, and the tool gets the subagent's",
  (directories, tool, path, judged, executed) => {
    const { input, getExecutedInput } = translateCall(directories, tool, { path });
    expect([input.path, getExecutedInput().path]).toEqual([judged, executed]);
  },
);

test("a gate's rewrite of a path or a command stays in the worktree", () => {
  const read = translateCall(IN_WORKTREE, "read", { path: ".env" });
  read.input.path = ".env.example";
  expect(read.getExecutedInput()).toEqual({ path: `${worktree.path}/.env.example` });

  const bash = translateCall(IN_WORKTREE, "bash", { command: `cat ${worktree.path}/a ${worktree.path}2/a` });
  expect(bash.input.command).toBe(`cat /absent/repo/a ${worktree.path}2/a`);
  bash.input.command = `jail /absent/repo -- ${String(bash.input.command)}`;
  expect(bash.getExecutedInput().command).toBe(`jail ${worktree.path} -- cat ${worktree.path}/a ${worktree.path}2/a`);
});

test("a directory's name stays text in a command, and no command runs if it is missing", () => {
  const name = "it's $(echo a) `dir`";
  const { getPath } = makeHome({ [`${name}/a.txt`]: "inside" });
  const runIn = (directory: string) =>
    execFileSync("bash", ["-c", `${formatDirectoryChange("bash", getPath(directory))}cat a.txt; echo`], {
      stdio: "pipe",
    });
  expect(runIn(name).toString()).toBe("inside\n");
  expect(() => runIn("missing")).toThrow("No such file");
});
