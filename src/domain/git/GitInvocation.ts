// Finds the Git commands that a shell script would run, and the working directory of each.
import { basename, isAbsolute, join, resolve } from "node:path";
import { quoteShellWord } from "../../shared/ShellQuoting.ts";
import { type Command, parseShellScript, type Step, UNKNOWN } from "./ShellParser.ts";

/** Undefined if only the shell can determine its value. */
export type Word = string | undefined;

export interface GitInvocation {
  /** Undefined if only the shell can determine it. */
  readonly directory: string | undefined;
  readonly subcommand: Word;
  readonly args: ReadonlyArray<Word>;
}

export interface ShellEnvironment {
  /** Undefined if only the shell can determine it. */
  readonly cwd: string | undefined;
  readonly home: string;
  readonly exists: (directory: string) => boolean;
}

/** Words that run the command after them, each with its options that take a value. */
const WRAPPERS = new Map<string, ReadonlyArray<string>>([
  ...["!", "{", "if", "then", "elif", "else", "while", "until", "do"].map((name) => [name, []] as const),
  ...["command", "builtin", "exec", "time", "nohup", "setsid", "stdbuf", "winpty"].map((name) => [name, []] as const),
  ["sudo", ["-u", "-g", "-h", "-p", "--user", "--group"]],
  ["doas", ["-u"]],
  ["env", ["-u", "--unset", "-C", "--chdir"]],
  ["nice", ["-n"]],
  ["timeout", ["-s", "-k", "--signal", "--kill-after"]],
  ["xargs", ["-I", "-n", "-P", "-L", "-d", "-a", "-s", "-E"]],
]);
export const SHELLS = new Set(["sh", "bash", "zsh", "dash", "ksh"]);
const GIT_OPTIONS_WITH_VALUE = new Set(["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"]);
/** Each nested script is parsed again, so this limit keeps the running time linear. */
const MAX_SCRIPT_DEPTH = 8;
const MAX_PATH_LENGTH = 1024;

interface DirectoryStack {
  readonly directory: string | undefined;
  readonly rest: DirectoryStack | undefined;
}

interface ShellState {
  directory: string | undefined;
  /** The target of `cd -`. */
  previousDirectory?: string | undefined;
  /** The targets of `popd`. */
  stack?: DirectoryStack | undefined;
  /** Whether the last `cd` may have failed, so that `directory` holds only for the commands that depend on its success. */
  mayHaveFailed?: boolean;
}

const getProgramName = (word = ""): string => basename(word).replace(/\.exe$/, "");

const resolveDirectory = (from: string | undefined, to: string, home: string): string | undefined => {
  if (to.includes(UNKNOWN) || /[*?]/.test(to) || to.length + (from?.length ?? 0) > MAX_PATH_LENGTH) return undefined;
  if (/^~($|\/)/.test(to)) return join(home, to.slice(1));
  return isAbsolute(to) ? resolve(to) : from && resolve(from, to);
};

const stripGitDirectory = (path: string): string => path.replace(/(^|\/)\.git\/?$/, "$1");

interface UnwrappedCommand {
  /** The program and its arguments. */
  readonly words: ReadonlyArray<string>;
  /** The directory changes that the words before the program make, in order. */
  readonly directoryChanges: ReadonlyArray<string>;
}

/** Skips assignments and wrappers. What `xargs` and `find` would fill in becomes an unknown word. */
export const unwrapCommand = (words: ReadonlyArray<string>): UnwrappedCommand => {
  const directoryChanges: Array<string> = [];
  let options: ReadonlyArray<string> | undefined;
  let hasRuntimeArguments = false;
  let index = 0;
  for (; index < words.length; index++) {
    const word = words[index] ?? "";
    const name = getProgramName(word);
    if (/^GIT_(WORK_TREE|DIR)=/.test(word)) directoryChanges.push(stripGitDirectory(word.replace(/^\w+=/, "")));
    else if (/^\w+\+?=/.test(word)) continue;
    else if (WRAPPERS.has(name)) {
      options = WRAPPERS.get(name);
      hasRuntimeArguments ||= name === "xargs";
    } else if (name === "find") {
      while (index < words.length && !/^-(exec|ok)(dir)?$/.test(words[index] ?? "")) index++;
      if (words[index]?.endsWith("dir")) directoryChanges.push(UNKNOWN);
      hasRuntimeArguments = true;
    } else if (options?.includes(word)) {
      index++;
      if (word === "-C" || word === "--chdir") directoryChanges.push(words[index] ?? "");
    } else if (options === undefined || !/^[-\d]/.test(word)) break;
  }
  const rest = words.slice(index);
  return {
    directoryChanges,
    words: hasRuntimeArguments ? [...rest.map((word) => word.split("{}").join(UNKNOWN)), UNKNOWN] : rest,
  };
};

const parseGitInvocation = (
  words: ReadonlyArray<string>,
  initialDirectory: string | undefined,
  home: string,
): GitInvocation => {
  let directory = initialDirectory;
  let index = 0;
  for (let option = words[index]; option?.startsWith("-"); option = words[++index]) {
    const [name = "", inlineValue] = option.split(/=(.*)/s);
    const value = inlineValue ?? (GIT_OPTIONS_WITH_VALUE.has(name) ? words[++index] : undefined) ?? "";
    if (["-C", "--work-tree", "--git-dir"].includes(name))
      directory = resolveDirectory(directory, stripGitDirectory(value), home);
  }
  // An option is still that option, whatever its value.
  const [subcommand, ...args] = words
    .slice(index)
    .map((word) => (word.includes(UNKNOWN) && word[0] !== "-" ? undefined : word));
  return { directory, subcommand, args };
};

/** The script that `sh` would run with these arguments. */
export const getShellScript = (args: ReadonlyArray<string>, input: ReadonlyArray<string>): string => {
  const flagIndex = args.findIndex((arg) => /^-[a-z]{0,8}c[a-z]{0,8}$/.test(arg));
  return flagIndex < 0 ? input.join("\n") : (args.slice(flagIndex + 1).find((arg) => !arg.startsWith("-")) ?? "");
};

/** The script that Git runs for an alias with the value `alias`, or for the command of `submodule foreach`. */
export const formatNestedScript = (script: string, args: ReadonlyArray<Word>): string =>
  [script, ...args.map((arg) => (arg === undefined ? UNKNOWN : quoteShellWord(arg)))].join(" ");

/** The script that `git submodule foreach` runs in each submodule, among the words of a Git command. */
const findSubmoduleScript = (words: ReadonlyArray<string>): string => {
  const rest = words.slice(words.indexOf("foreach") + 1);
  const [script = "", ...args] = rest.slice(rest.findIndex((word) => !word.startsWith("-")));
  return formatNestedScript(script, args);
};

const isExit = (step: Step | undefined): boolean => step?._tag === "Command" && step.words[0] === "exit";

/** The invocations in order, or undefined if `script` is nested too deeply to parse. */
export const findGitInvocations = (
  script: string,
  { cwd, home, exists }: ShellEnvironment,
): ReadonlyArray<GitInvocation> | undefined => {
  const invocations: Array<GitInvocation> = [];

  const createdDirectories = new Set<string | undefined>();

  const changeDirectory = (state: ShellState, name: string, args: ReadonlyArray<string>): void => {
    const { directory, previousDirectory, stack } = state;
    const target = args.find((arg) => !/^-[-LPe]$/.test(arg)) ?? "~";
    const namedDirectory = target === "-" ? previousDirectory : resolveDirectory(directory, target, home);
    const next = name === "popd" ? stack?.directory : namedDirectory;
    if (name !== "cd") state.stack = name === "pushd" ? { directory, rest: stack } : stack?.rest;
    state.previousDirectory = directory;
    state.directory = next;
    state.mayHaveFailed = next !== undefined && !createdDirectories.has(next) && !exists(next);
  };

  const visitCommand = (command: Command, state: ShellState, depth: number): boolean => {
    const { words, directoryChanges } = unwrapCommand(command.words);
    const directory = directoryChanges.reduce((from, to) => resolveDirectory(from, to, home), state.directory);
    const [name, args] = [getProgramName(words[0]), words.slice(1)];
    if (name === "eval") return visitScript(args.join(" "), state, depth + 1);
    if (SHELLS.has(name)) return visitScript(getShellScript(args, command.input), { directory }, depth + 1);
    if (name === "git") {
      const invocation = parseGitInvocation(args, directory, home);
      invocations.push(invocation);
      if (invocation.subcommand === "submodule" && args.includes("foreach"))
        return visitScript(findSubmoduleScript(args), { directory: undefined }, depth + 1);
    }
    if (name === "mkdir") for (const arg of args) createdDirectories.add(resolveDirectory(directory, arg, home));
    if (name === "cd" || name === "pushd" || name === "popd") changeDirectory(state, name, args);
    return true;
  };

  const visitSteps = (steps: ReadonlyArray<Step>, state: ShellState, depth: number): boolean =>
    steps.every((step, index) => {
      if (step._tag === "Subshell") return visitSteps(step.steps, { ...state, mayHaveFailed: false }, depth);
      const isParsed = visitCommand(step, state, depth);
      if (step.separator === "||" && isExit(steps[index + 1])) state.mayHaveFailed = false;
      // After a `cd` that fails, the script continues in the previous directory.
      if (state.mayHaveFailed && step.separator !== "&&" && step.separator !== "|") state.directory = undefined;
      return isParsed;
    });

  const visitScript = (text: string, state: ShellState, depth: number): boolean => {
    const steps = depth > MAX_SCRIPT_DEPTH ? undefined : parseShellScript(text);
    return steps !== undefined && visitSteps(steps, state, depth);
  };

  return visitScript(script, { directory: cwd }, 0) ? invocations : undefined;
};
