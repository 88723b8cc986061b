// Splits the arguments of a Git subcommand into options and operands.
import type { Word } from "./GitInvocation.ts";

/** Git pathspecs. Undefined means the whole checkout. */
export type Pathspecs = ReadonlyArray<string> | undefined;

export interface GitArguments {
  readonly hasOption: (...options: Array<string>) => boolean;
  /** The values of those of `options` that are given. */
  readonly listValues: (...options: Array<string>) => Array<Word>;
  /** Before `--`. */
  readonly operands: ReadonlyArray<Word>;
  /** After `--`, if there is one. */
  readonly files: ReadonlyArray<Word> | undefined;
}

const OPTIONS_WITH_VALUE = new Map([
  [
    "commit",
    [
      ...["-m", "-F", "-C", "-c", "-t", "--message", "--file", "--author", "--date", "--fixup", "--trailer"],
      ...["--squash", "--reuse-message", "--reedit-message", "--cleanup", "--template"],
    ],
  ],
  ["restore", ["-s", "--source"]],
  ["clean", ["-e", "--exclude"]],
  ["stash", ["-m", "--message"]],
  ["checkout", ["-b", "-B"]],
  ["switch", ["-c", "-C", "--force-create"]],
  ["worktree", ["-b", "-B"]],
  ["tag", ["-m", "-F", "-u", "--message", "--file"]],
  ["update-ref", ["-m"]],
  ["push", ["-o", "--push-option"]],
  ["clone", ["-b", "-c", "-o", "--branch", "--depth", "--origin"]],
  ["init", ["-b", "--initial-branch"]],
  ["rebase", ["--onto", "-x", "--exec", "-s", "--strategy", "-X", "--strategy-option"]],
]);

export const parseArguments = (subcommand: string, args: ReadonlyArray<Word>): GitArguments => {
  const optionsWithValue = OPTIONS_WITH_VALUE.get(subcommand) ?? [];
  const options = new Map<string, Word>();
  const operands: Array<Word> = [];
  let index = 0;
  for (; index < args.length && args[index] !== "--"; index++) {
    const arg = args[index];
    if (arg === undefined || arg === "-" || !arg.startsWith("-")) operands.push(arg);
    else if (arg.startsWith("--")) {
      const [option = "", inlineValue] = arg.split(/=(.*)/s);
      options.set(option, optionsWithValue.includes(arg) ? args[++index] : inlineValue);
    } else {
      for (let letterIndex = 1; letterIndex < arg.length; letterIndex++) {
        const option = `-${arg.charAt(letterIndex)}`;
        const hasValue = optionsWithValue.includes(option);
        options.set(option, hasValue ? arg.slice(letterIndex + 1) || args[++index] : undefined);
        if (hasValue) break;
      }
    }
  }
  const pathspecsFromFile = options.has("--pathspec-from-file") ? [undefined] : undefined;
  const files = pathspecsFromFile ?? (index < args.length ? args.slice(index + 1) : undefined);
  return {
    hasOption: (...names) => names.some((option) => options.has(option)),
    listValues: (...names) => names.filter((option) => options.has(option)).map((option) => options.get(option)),
    operands,
    files,
  };
};

/** Git expands `*` and `?` itself, to a superset of the shell's matches. It does not expand braces or `~`. */
export const toPathspecs = (words: ReadonlyArray<Word>): Pathspecs =>
  words.length > 0 && words.every((word): word is string => word !== undefined && !/^~|\{/.test(word))
    ? words
    : undefined;
