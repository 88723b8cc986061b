// The checks of `ming doctor`.
import { join } from "node:path";
import * as Duration from "effect/Duration";
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Result from "effect/Result";
import { Capabilities } from "../services/Capabilities.ts";
import { Config } from "../services/Config.ts";
import { ParentSession } from "../services/ParentSession.ts";
import { Trust } from "../services/Trust.ts";
import type { CallError, Refused } from "../src/domain/Errors.ts";
import type { Parent } from "../src/domain/Parent.ts";
import { formatModelName } from "../src/domain/policy/Models.ts";
import { getLogPath } from "../src/platform/FileLogger.ts";
import { findPi, type ProjectOptions } from "../src/platform/PiLocator.ts";
import { runProgram } from "../src/platform/ProgramRunner.ts";
import { findProgram } from "../src/platform/ProgramSearch.ts";
import { formatList, truncateLine } from "../src/shared/Text.ts";
import { findGitVersionProblem } from "../src/shared/Version.ts";
import { makeAppLayer, packageDirectory } from "./Layers.ts";
import { getSandboxStatus } from "./SandboxCheck.ts";

export interface Check {
  readonly name: string;
  /** Only a `problem` makes the command fail. */
  readonly status: "ok" | "warning" | "problem" | "skipped";
  readonly detail: string;
  readonly fix?: string | undefined;
}

const SESSION_CHECK_NAMES = ["Worker", "Logins", "Trust", "Configuration", "Roles", "Clashes", "Sandbox"];

const makeSuccess = (name: string, detail: string): Check => ({ name, status: "ok", detail });

const makeWarning = (name: string, detail: string, fix?: string): Check => ({ name, status: "warning", detail, fix });

const makeProblem = (name: string, error: CallError): Check => {
  const fix = error._tag === "WorkerFailed" ? 'Check that "pi" itself starts in this directory.' : error.fix;
  return { name, status: "problem", detail: error.message.replace(` ${fix}`, ""), fix };
};

const readProgramVersion = Effect.fnUntraced(
  function* (path: string) {
    const { exitCode, stdout } = yield* runProgram(path, ["--version"], { cwd: process.cwd(), env: process.env });
    return exitCode === 0 ? truncateLine(stdout.toString().split("\n")[0] ?? "", 60) : undefined;
  },
  Effect.timeout("10 seconds"),
  Effect.orElseSucceed(() => undefined),
);

const checkProgram = Effect.fnUntraced(function* (path: string | undefined, whenMissing: Check) {
  if (path === undefined) return whenMissing;
  const version = yield* readProgramVersion(path);
  return version === undefined
    ? { ...whenMissing, detail: `${path} --version failed.` }
    : makeSuccess(whenMissing.name, `${version}, ${path}`);
});

const checkGitVersion = (check: Check): Check => {
  const problem = check.status === "ok" ? findGitVersionProblem(check.detail) : undefined;
  return problem === undefined ? check : { ...check, status: "problem", detail: problem, fix: "Update Git." };
};

const checkPrograms = (agentDir: string): Effect.Effect<Array<Check>, never, ChildProcessSpawner> => {
  const downloadDirectories = [join(agentDir, "bin")];
  const describeMissing = (tool: string): string =>
    `Not found. Pi's ${tool} tool needs it, and will try to download it.`;
  return Effect.all([
    checkProgram(
      findProgram("rg", downloadDirectories),
      makeWarning("rg", describeMissing("grep"), "Install ripgrep."),
    ),
    checkProgram(
      findProgram("fd", downloadDirectories) ?? findProgram("fdfind"),
      makeWarning("fd", describeMissing("find"), "Install fd."),
    ),
    checkProgram(findProgram("git"), {
      name: "Git",
      status: "problem",
      detail: "Not found. Worktrees, receipts and the guard on ignored files need it.",
      fix: "Install Git.",
    }).pipe(Effect.map(checkGitVersion)),
  ]);
};

const checkLogins = ({ model, models }: Parent): Check => {
  if (model === undefined)
    return { name: "Logins", status: "problem", detail: "No model has a login.", fix: 'Start "pi" and use /login.' };
  const providers = [...new Set(models().map(({ provider }) => provider))];
  return makeSuccess("Logins", `${formatList(providers, 8)}; the default model is ${formatModelName(model)}`);
};

const checkToolConflicts = ({ tools }: Parent, declaredNames: ReadonlyArray<string>): Array<Check> => {
  const conflicts = tools.filter(({ name }) => declaredNames.includes(name));
  if (conflicts.length === 0) return [makeSuccess("Clashes", "No other package has a tool of the same name as ours")];
  return conflicts.map(({ name, extension }) =>
    makeWarning(
      "Clashes",
      `${extension} has a tool named ${name} too, so ours is not registered in Pi.`,
      `Remove that package with "pi remove", or omit ${name} from subagents.tools.`,
    ),
  );
};

const checkRoles = Effect.gen(function* () {
  const capabilities = yield* Capabilities;
  const policy = yield* capabilities.rules(false);
  const checks: Array<Check> = [];
  for (const { name, role } of policy.catalog.entries) {
    if (Result.isFailure(role)) checks.push(makeProblem("Roles", role.failure));
    // Without a model no role can start, which the Logins check reports.
    else if (policy.parent.model !== undefined) {
      const resolved = yield* Effect.result(capabilities.resolve(policy, { role: name }));
      const { warnings } = Result.isSuccess(resolved) ? resolved.success.role : role.success;
      checks.push(...warnings.map((warning) => makeWarning("Roles", warning)));
      if (Result.isSuccess(resolved)) continue;
      const { detail, fix } = makeProblem("Roles", resolved.failure);
      checks.push(makeWarning("Roles", `${name} cannot start. ${detail}`, fix));
    }
  }
  return checks.length > 0 ? checks : [makeSuccess("Roles", `${policy.catalog.entries.length} roles`)];
}).pipe(Effect.catch((error) => Effect.succeed([makeProblem("Roles", error)])));

/** Each check depends on the previous ones, so this returns at the first failure. */
const checkSession = Effect.fnUntraced(function* (agentDir: string) {
  const config = yield* Config;
  const parentSession = yield* ParentSession;
  const trust = yield* Trust;

  const userSettings = yield* Effect.result(config.loadSettings(false));
  if (Result.isFailure(userSettings)) return [makeProblem("Configuration", userSettings.failure)];

  const [startupTime, parentResult] = yield* Effect.timed(Effect.result(parentSession.getParent));
  if (Result.isFailure(parentResult)) return [makeProblem("Worker", parentResult.failure)];
  const parent = parentResult.success;
  const checks = [
    makeSuccess("Worker", `Started and responded in ${Math.round(Duration.toMillis(startupTime))} ms`),
    checkLogins(parent),
  ];

  const decision = yield* Effect.result(trust.decideTrust(parent.trust));
  if (Result.isFailure(decision)) return [...checks, makeProblem("Trust", decision.failure)];
  const { trusted, note } = decision.success;
  checks.push(
    note === undefined
      ? makeSuccess("Trust", trusted ? "The project is trusted" : "Nothing in the project needs trust")
      : makeWarning("Trust", note),
  );

  const settings = yield* Effect.result(config.loadSettings(trusted));
  if (Result.isFailure(settings)) return [...checks, makeProblem("Configuration", settings.failure)];
  const { notes, tools, sandbox } = settings.success;
  return [
    ...checks,
    ...(notes.length === 0
      ? [makeSuccess("Configuration", `Valid, or absent: ${join(agentDir, "ming-core.json")}`)]
      : notes.map((warning) => makeWarning("Configuration", warning))),
    ...(yield* checkRoles),
    ...checkToolConflicts(parent, tools),
    { name: "Sandbox", ...(yield* getSandboxStatus(sandbox, parent)) },
  ];
});

export const runChecks = Effect.fnUntraced(function* (
  project: ProjectOptions,
  agentDir: string,
): Effect.fn.Return<Array<Check>, Refused, ChildProcessSpawner> {
  const pi = findPi(packageDirectory);
  const checks = [
    makeSuccess("Node", `${process.versions.node}, ${process.execPath}`),
    Result.match(pi, {
      onSuccess: ({ version, path }) => makeSuccess("Pi", version === undefined ? path : `${version}, ${path}`),
      onFailure: (error) => makeProblem("Pi", error),
    }),
    ...(yield* checkPrograms(agentDir)),
    ...(Result.isSuccess(pi) ? yield* Effect.provide(checkSession(agentDir), makeAppLayer(project)) : []),
  ];
  const skippedNames = SESSION_CHECK_NAMES.filter((name) => !checks.some((check) => check.name === name));
  return [
    ...checks,
    ...skippedNames.map((name): Check => ({ name, status: "skipped", detail: "Fix the problem above first" })),
    makeSuccess("Log", getLogPath(agentDir)),
  ];
});
