// Keeps one `git check-ignore` process for each checkout, and replaces it whenever a file that it has read changes.
import { relative } from "node:path";
import * as Effect from "effect/Effect";
import * as ChildProcess from "effect/process/ChildProcess";
import * as Queue from "effect/Queue";
import * as RcMap from "effect/RcMap";
import * as Semaphore from "effect/Semaphore";
import * as Stream from "effect/Stream";
import { GitFailed } from "../../../domain/git/GitFailed.ts";
import { getGitEnvironment } from "../../../platform/GitProcess.ts";
import { resolveProgram } from "../../../platform/ProgramSearch.ts";
import { toPosixPath } from "../../../shared/Paths.ts";
import { listGitignoreFiles, listStartupFiles, readFileVersion } from "./IgnoreRuleFiles.ts";

/** With these, Git answers every path with four NUL-terminated fields: source, line, pattern and path. */
const CHECK_IGNORE_ARGS = ["check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"];
const FIELD_COUNT = 4;
const PATTERN_FIELD_INDEX = 2;
const IDLE_TIME_TO_LIVE = "1 minute";

const startCheckProcess = Effect.fnUntraced(function* (checkout: string) {
  const startupFiles = yield* listStartupFiles(checkout);
  const fileVersions = new Map(startupFiles.map((file) => [file, readFileVersion(file)]));
  const requests = yield* Queue.unbounded<Uint8Array>();
  const child = yield* ChildProcess.make(resolveProgram("git"), CHECK_IGNORE_ARGS, {
    cwd: checkout,
    env: { ...getGitEnvironment(), GIT_FLUSH: "1" },
    stdin: Stream.fromQueue(requests),
    windowsHide: true,
    killSignal: "SIGKILL",
  });
  const failWithStderr = Effect.flatMap(
    Stream.mkString(Stream.decodeText(child.stderr)),
    (stderr) => new GitFailed({ problem: stderr.trim() || `git check-ignore exited in ${checkout}.` }),
  );
  const pullOutput = Effect.catch(yield* Stream.toPull(Stream.decodeText(child.stdout)), () => failWithStderr);

  /** Whether the process would answer `paths` as a new one would. Records the version of each file not seen before. */
  const isCurrent = Effect.fnUntraced(function* (paths: ReadonlyArray<string>) {
    if (!(yield* child.isRunning)) return false;
    return [...startupFiles, ...listGitignoreFiles(checkout, paths)].every((file) => {
      const version = readFileVersion(file);
      if (!fileVersions.has(file)) fileVersions.set(file, version);
      return fileVersions.get(file) === version;
    });
  });

  const findIgnoredPaths = Effect.fnUntraced(function* (paths: ReadonlyArray<string>) {
    // Without the "./", a name that starts with a colon would be pathspec magic.
    const names = paths.map((path) => `./${toPosixPath(relative(checkout, path))}\0`);
    yield* Queue.offer(requests, Buffer.from(names.join("")));
    let output = "";
    for (let receivedCount = 0; receivedCount < paths.length * FIELD_COUNT;) {
      const chunk = (yield* pullOutput).join("");
      receivedCount += chunk.split("\0").length - 1;
      output += chunk;
    }
    const fields = output.split("\0");
    // The pattern is empty if no rule matches, and starts with "!" if the matching rule is a negation.
    return paths.filter((_, index) => /^[^!]/.test(fields[index * FIELD_COUNT + PATTERN_FIELD_INDEX] ?? ""));
  });

  return { isCurrent, findIgnoredPaths };
});

/** Makes a function that returns the subset of absolute `paths` that the rules of `checkout` ignore, tracked or not. */
export const makeIgnoreChecker = Effect.gen(function* () {
  const processes = yield* RcMap.make({ lookup: startCheckProcess, idleTimeToLive: IDLE_TIME_TO_LIVE });
  const lock = yield* Semaphore.make(1);

  const queryProcess = Effect.fnUntraced(function* (checkout: string, paths: ReadonlyArray<string>) {
    const checkProcess = yield* RcMap.get(processes, checkout);
    if (yield* checkProcess.isCurrent(paths)) return yield* checkProcess.findIgnoredPaths(paths);
    yield* RcMap.invalidate(processes, checkout);
    const newProcess = yield* RcMap.get(processes, checkout);
    // A new process is current; the call records the versions of the `.gitignore` files that it is about to read.
    yield* newProcess.isCurrent(paths);
    return yield* newProcess.findIgnoredPaths(paths);
  }, Effect.scoped);

  return Effect.fnUntraced(function* (checkout: string, paths: ReadonlyArray<string>) {
    // Git would read such a path as two, and every later answer would belong to the wrong path.
    const invalidPath = paths.find((path) => path.includes("\0"));
    if (invalidPath !== undefined) {
      return yield* new GitFailed({ problem: `The path ${JSON.stringify(invalidPath)} contains a NUL character.` });
    }
    // After a failure or an interruption, the process may have unread output.
    return yield* Effect.onError(queryProcess(checkout, paths), () => RcMap.invalidate(processes, checkout));
  }, Semaphore.withPermit(lock));
});
