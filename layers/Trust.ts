import { join } from "node:path";
import * as Effect from "effect/Effect";
import * as FileSystem from "effect/FileSystem";
import * as Layer from "effect/Layer";
import * as Result from "effect/Result";
import * as Semaphore from "effect/Semaphore";
import { Config } from "../services/Config.ts";
import { Roles } from "../services/Roles.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import { type Ask, Trust, type TrustDecision } from "../services/Trust.ts";
import { formatTrustFile, parseTrustFile, type TrustAnswers } from "../src/domain/config/TrustFile.ts";
import { BadFile } from "../src/domain/Errors.ts";
import type { PiTrust } from "../src/domain/Parent.ts";
import { writeFileAtomically } from "../src/platform/AtomicFile.ts";
import { makeFileCache } from "../src/platform/FileCache.ts";
import { getProjectRoot, resolveRealPath } from "../src/shared/Paths.ts";
import { formatList } from "../src/shared/Text.ts";

/** `paths` are the project's configuration files and role directories. */
const makeUntrustedDecision = (paths: ReadonlyArray<string>, fix: string): TrustDecision => ({
  trusted: false,
  note: `The project is not trusted, so these were left out: ${formatList(paths, 4)}. To load them, ${fix}.`,
});

/** One refusal decides for all of `projects`. Undefined if there is none, and a project has no answer. */
const combineAnswers = (answers: TrustAnswers, projects: ReadonlyArray<string>): boolean | undefined => {
  if (projects.some((project) => answers[project] === false)) return false;
  return projects.every((project) => answers[project]) ? true : undefined;
};

export const layer: Layer.Layer<Trust, never, Config | FileSystem.FileSystem | Roles | RuntimePaths> = Layer.effect(
  Trust,
  Effect.gen(function* () {
    const config = yield* Config;
    const fs = yield* FileSystem.FileSystem;
    const roles = yield* Roles;
    const { agentDir } = yield* RuntimePaths;

    const file = join(agentDir, "ming-trust.json");
    const readTrustFile = makeFileCache(parseTrustFile);
    const dialogLock = yield* Semaphore.make(1);
    /** These apply until the process exits, even if they cannot be saved. */
    const sessionAnswers: Record<string, boolean> = {};

    const findAnswer = (projects: ReadonlyArray<string>): boolean | undefined =>
      combineAnswers({ ...sessionAnswers, ...Result.getOrUndefined(readTrustFile(file)) }, projects);

    /** Never overwrites a file that it cannot parse, which may hold answers for other projects. */
    const saveAnswers = Effect.gen(function* () {
      const savedAnswers = yield* Effect.mapError(
        Effect.fromResult(readTrustFile(file)),
        ({ line, problem, fix }) =>
          new BadFile({
            file,
            line,
            problem: `${problem} The file is unchanged, and the trust answer applies only to this session.`,
            fix,
          }),
      );
      const text = formatTrustFile({ ...sessionAnswers, ...savedAnswers });
      yield* writeFileAtomically(file, text).pipe(
        Effect.provideService(FileSystem.FileSystem, fs),
        Effect.ignore({ log: "Warn", message: `Cannot save ${file}` }),
      );
    });

    const askIfUndecided = Effect.fnUntraced(function* (
      ask: Ask,
      projects: ReadonlyArray<string>,
      paths: ReadonlyArray<string>,
    ) {
      if (findAnswer(projects) !== undefined) return;
      const answer = yield* ask({
        _tag: "Confirm",
        title: "Trust this project's subagent roles and configuration?",
        message: `They can set a subagent's instructions, tools and model, and a command that runs in its worktree: ${formatList(paths, 4)}`,
      });
      if (answer === null) return;
      for (const project of projects) sessionAnswers[project] = answer === true;
      yield* saveAnswers;
    }, dialogLock.withPermits(1));

    const decideTrust = Effect.fnUntraced(function* (
      piTrust: PiTrust,
      ask?: Ask,
    ): Effect.fn.Return<TrustDecision, BadFile> {
      if (piTrust === "yes") return { trusted: true };
      const paths = [...(yield* config.listProjectFiles), ...(yield* roles.listProjectDirectories)];
      if (paths.length === 0) return { trusted: false };
      if (piTrust === "no") return makeUntrustedDecision(paths, "trust it in Pi, or pass --approve");

      const projects = [...new Set(paths.map((path) => resolveRealPath(getProjectRoot(path))))];
      if (ask) yield* askIfUndecided(ask, projects, paths);
      const answer = findAnswer(projects);
      if (answer === true) return { trusted: true };
      const alternative = answer === false ? `remove its entry from ${file}` : "delegate once in interactive pi";
      const fix = Result.match(readTrustFile(file), {
        onSuccess: () => alternative,
        onFailure: ({ problem }) => `repair ${file} (${problem})`,
      });
      return makeUntrustedDecision(paths, `pass --approve, or ${fix}`);
    });

    return Trust.of({ decideTrust });
  }),
);
