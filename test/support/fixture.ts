// A scratch fixture: a home with Pi's agent directory, a Git project, and a scripted model as its only provider.
// Its environment is built from nothing, so whatever runs in it sees neither the user's Pi directory nor their keys.
//
// Models: scripted/main (the default), scripted/cheap, scripted/thinker (reasons), other/main and other/small.
// A provider's key is `key-<provider>`.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { PRICE, startModel, type Step } from "./model.ts";
import { WIRE_PROTOCOLS } from "./wireProtocols.ts";

/** The root of this package. */
export const ROOT = resolve(import.meta.dirname, "../..");

/** Contents by relative path. Anything but text or bytes is written as JSON. */
export type Files = Record<string, string | Uint8Array | object>;

export interface FixtureOptions {
  /** The project's files, committed on `main`. */
  project?: Files;
  /** Files in Pi's agent directory, such as `agents/x.md` or `extensions/x.ts`. They replace the fixture's own. */
  agent?: Files;
  /** Files in the home directory. */
  home?: Files;
  /** `subagents` in the user's `ming-core.json`. */
  subagents?: object;
  /** Added to Pi's `settings.json`. */
  settings?: object;
  /** Pi's packages. Default: this one. */
  packages?: string[];
  /** Added to the definition of every model, such as `promptCache` or `compat`. */
  modelFields?: object;
  /** Redirects Pi's own `anthropic`, `openai` and `google` providers to the scripted model. */
  wireProtocols?: boolean;
  /** Added to the environment. */
  env?: Record<string, string>;
  /** The name of the project's directory. */
  directory?: string;
  /** False for a project outside Git. */
  git?: boolean;
  /** False for a PATH without `pi`. */
  piOnPath?: boolean;
  /** Answers the requests that no rule of the model does. */
  script?: Step;
}

export interface FixtureProcess {
  pid: number;
  parent: number;
  command: string;
}

export function writeFiles(directory: string, files: Files) {
  for (const [name, content] of Object.entries(files)) {
    const file = resolve(directory, name);
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(
      file,
      typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content),
    );
  }
}

/** A file of a process under /proc; empty once the process has gone. */
export function readProcFile(pid: number, name: string) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** Signals a process that may have gone already. */
export function killProcess(pid: number, signal: NodeJS.Signals = "SIGKILL") {
  try {
    process.kill(pid, signal);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ESRCH") throw cause;
  }
}

export type Fixture = Awaited<ReturnType<typeof makeFixture>>;

export async function makeFixture(options: FixtureOptions = {}) {
  const model = await startModel(options.script);
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "ming-")));
  const home = join(root, "home");
  const agentDir = join(home, ".pi", "agent");
  const cwd = join(root, options.directory ?? "project");

  const makeProvider = (name: string, ids: string[]) => ({
    baseUrl: model.getBaseUrl(name),
    api: "openai-completions",
    apiKey: `key-${name}`,
    models: ids.map((id) => ({
      id,
      reasoning: id === "thinker",
      input: ["text", "image"],
      contextWindow: 10_000_000,
      cost: PRICE,
      ...options.modelFields,
    })),
  });
  const redirectedProviders = Object.entries(WIRE_PROTOCOLS).map(([name, protocol]) => [
    name,
    { baseUrl: model.getBaseUrl(name, protocol?.basePath), apiKey: `key-${name}` },
  ]);
  writeFiles(agentDir, {
    "models.json": {
      providers: {
        ...Object.fromEntries(options.wireProtocols ? redirectedProviders : []),
        scripted: makeProvider("scripted", ["main", "cheap", "thinker"]),
        other: makeProvider("other", ["main", "small"]),
      },
    },
    "settings.json": {
      defaultProvider: "scripted",
      defaultModel: "main",
      packages: options.packages ?? [ROOT],
      retry: { enabled: false },
      // Pi 1.9 opens with an intro in which Enter starts a real sign-in.
      radiusIntroShown: true,
      ...options.settings,
    },
    ...(options.subagents && { "ming-core.json": { subagents: options.subagents } }),
    ...options.agent,
  });
  writeFiles(home, { ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n", ...options.home });
  writeFiles(cwd, { "README.md": "A scratch project.\n", ...options.project });

  const path = [dirname(process.execPath), join(ROOT, "node_modules/.bin"), ...process.env.PATH!.split(delimiter)];
  const mark = randomUUID();
  const env: Record<string, string> = {
    PATH: path
      .filter((directory) => options.piOnPath !== false || !fs.existsSync(join(directory, "pi")))
      .join(delimiter),
    HOME: home,
    USERPROFILE: home,
    TMPDIR: tmpdir(),
    LANG: "C.UTF-8",
    PI_OFFLINE: "1",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_CEILING_DIRECTORIES: root,
    MING_TEST_FIXTURE: mark,
    ...options.env,
  };

  /** Runs Git in the project, and gives what it printed. */
  const git = (...args: string[]) => execFileSync("git", args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  if (options.git !== false) {
    git("init", "--quiet", "--initial-branch=main");
    git("add", "--all");
    git("commit", "--quiet", "--message=Start");
  }

  /** Every living process that descends from this fixture, however it detached. It sees none outside Linux. */
  const processes = (): FixtureProcess[] =>
    (fs.existsSync("/proc") ? fs.readdirSync("/proc") : [])
      .map(Number)
      .filter((pid) => pid > 0 && readProcFile(pid, "environ").includes(mark))
      .map((pid) => ({
        pid,
        parent: Number(/^PPid:\s*(\d+)/m.exec(readProcFile(pid, "status"))?.[1]),
        command: readProcFile(pid, "cmdline").replaceAll("\0", " ").trim(),
      }));

  return {
    model,
    root,
    home,
    agentDir,
    cwd,
    env,
    git,
    processes,
    /** The processes whose command line starts with `command`. */
    running: (command: string) => processes().filter((found) => found.command.startsWith(command)),
    /** Paths are absolute, or relative to the project. */
    write: (files: Files) => writeFiles(cwd, files),
    read: (file: string) => fs.readFileSync(resolve(cwd, file), "utf8"),
    exists: (file: string) => fs.existsSync(resolve(cwd, file)),
    /** Replaces the user's `ming-core.json` with these `subagents` settings. */
    configure: (subagents: object) => writeFiles(agentDir, { "ming-core.json": { subagents } }),
    /** Kills the fixture's processes, stops its model and removes its files. */
    close() {
      for (let remaining = processes(); remaining.length > 0; remaining = processes())
        for (const { pid } of remaining) killProcess(pid);
      model.close();
      fs.rmSync(root, { recursive: true, force: true, maxRetries: 10 });
    },
  };
}
