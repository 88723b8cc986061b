// A temporary repository for tests that call the Git services in this process.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import * as NodeChildProcessSpawner from "@effect/platform-node/NodeChildProcessSpawner";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import { onTestFinished, vi } from "vitest";
import * as GitLayer from "../../layers/Git.ts";
import { writeFiles, type Files } from "./fixture.ts";

/** The path contains a space. Without `files`, it has no commit. */
export function useRepository(files?: Files) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "ming-")));
  const repo = join(root, "my repo");
  writeFiles(root, { gitconfig: "[user]\nname = Test\nemail = test@example.com\n" });
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(root, "gitconfig"));
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  onTestFinished(() => {
    vi.unstubAllEnvs();
    fs.rmSync(root, { recursive: true, force: true, maxRetries: 10 });
  });
  const runShell = (script: string, cwd = repo) =>
    execFileSync("bash", ["-ec", script], { cwd, encoding: "utf8", stdio: "pipe" }).trim();
  fs.mkdirSync(repo);
  runShell("git init -q --initial-branch=main");
  if (files) {
    writeFiles(repo, files);
    runShell("git add -A && git commit -qm Start");
  }
  return {
    root,
    repo,
    runShell,
    readFile: (file: string) => fs.readFileSync(resolve(repo, file), "utf8"),
    writeHook: (name: string, script: string) =>
      fs.writeFileSync(join(repo, ".git/hooks", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 }),
  };
}

/** The Git service, with the platform services that it needs. */
export const gitLayer = GitLayer.layer.pipe(
  Layer.provideMerge(NodeChildProcessSpawner.layer),
  Layer.provideMerge([NodeFileSystem.layer, NodePath.layer, Logger.layer([])]),
);
