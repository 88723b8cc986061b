// Facts that cost time in proportion to the number of worktrees or processes. A survey reads each of them once.
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { readdir } from "node:fs/promises";
import * as Cache from "effect/Cache";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Result from "effect/Result";
import type { Git } from "../../services/Git.ts";
import type { GitFailed } from "../../src/domain/git/GitFailed.ts";
import { runProgram } from "../../src/platform/ProgramRunner.ts";
import { listAncestors } from "../../src/shared/Paths.ts";
import { WORKER_MARK } from "../../src/shared/WorkerLaunch.ts";
import { listRecords, retryGitCommand } from "./GitCommands.ts";

export interface Branches {
  /** By full ref name. `checkoutPath` is the worktree that has the branch checked out, or empty. */
  readonly byRef: ReadonlyMap<string, { readonly commit: string; readonly checkoutPath: string }>;
  /** The commits of the branches that are not a subagent's. */
  readonly userCommits: ReadonlyArray<string>;
}

export interface Survey {
  readonly getBranches: (repo: string) => Effect.Effect<Branches, GitFailed>;
  /** A process whose working directory is in `directory`. Workers are not listed: their sessions hold leases. */
  readonly findProcess: (directory: string) => Effect.Effect<number | undefined>;
}

type ProcessDirectory = readonly [directory: string, pid: number];

const readBranches = Effect.fnUntraced(function* (repo: string) {
  const args = ["for-each-ref", "--format=%(objectname) %(refname) %(worktreepath)%00", "refs/heads"];
  const records = existsSync(repo) ? yield* retryGitCommand(listRecords(repo, args)) : [];
  const byRef = new Map(
    records.map((record) => {
      const [commit = "", ref = "", ...pathParts] = record.trimStart().split(" ");
      return [ref, { commit, checkoutPath: pathParts.join(" ") }];
    }),
  );
  const userBranches = [...byRef].filter(([ref]) => !/^refs\/heads\/subagent\/[0-9a-f]{8}$/.test(ref));
  return { byRef, userCommits: [...new Set(userBranches.map(([, { commit }]) => commit))] } satisfies Branches;
});

const readProcDirectories = Effect.promise(async () =>
  (await readdir("/proc")).flatMap((pid): Array<ProcessDirectory> => {
    if (!/^\d+$/.test(pid)) return [];
    const read = (): Array<ProcessDirectory> => {
      const directory = readlinkSync(`/proc/${pid}/cwd`);
      const isWorker = readFileSync(`/proc/${pid}/environ`, "latin1").includes(`${WORKER_MARK}=`);
      return isWorker ? [] : [[directory, Number(pid)]];
    };
    // The process has exited, or belongs to another user.
    return Result.getOrElse(Result.try(read), () => []);
  }),
);

/** A worker's parent is this process, if it is not another Pi's. */
const readLsofDirectories = runProgram("lsof", ["-a", "-d", "cwd", "-F", "pRn"], { cwd: "/", env: process.env }).pipe(
  Effect.map(({ stdout }) =>
    Array.from(stdout.toString().matchAll(/^p(\d+)\nR(\d+)\n(?:f.*\n)?n(.*)$/gm))
      .filter(([, , parentPid]) => Number(parentPid) !== process.pid)
      .map(([, pid, , directory = ""]): ProcessDirectory => [directory, Number(pid)]),
  ),
  Effect.orElseSucceed(() => []),
);

export const makeSurvey: Effect.Effect<Survey, never, Git | ChildProcessSpawner> = Effect.gen(function* () {
  const context = yield* Effect.context<ChildProcessSpawner>();
  const branchCache = yield* Cache.make({ capacity: Infinity, lookup: readBranches });
  // Windows has neither source, but does not rename a directory that a process is in.
  const processes = yield* (existsSync("/proc/self/cwd") ? readProcDirectories : readLsofDirectories).pipe(
    Effect.map(
      (entries) =>
        new Map(entries.flatMap(([directory, pid]) => listAncestors(directory).map((ancestor) => [ancestor, pid]))),
    ),
    Effect.provideContext(context),
    Effect.cached,
  );
  return {
    getBranches: (repo) => Cache.get(branchCache, repo),
    findProcess: (directory) => Effect.map(processes, (pidByDirectory) => pidByDirectory.get(directory)),
  };
});
