// Recognizes the scripts that cannot change a file, and so need no checkpoint. Any other script may write.
import { type Command, UNKNOWN } from "../git/ShellParser.ts";
import { listSimpleCommands } from "../permissions/CommandCheck.ts";
import { inspectShellSyntax } from "../permissions/ShellSyntax.ts";

/** No argument makes one of these write a file or start a program. */
const READ_ONLY_PROGRAMS = new Set("cat cd cut diff du echo grep head ls nl pwd stat tail tr wc which".split(" "));
const READ_ONLY_GIT_COMMANDS = new Set("blame diff grep log ls-files rev-parse show status".split(" "));

/** The arguments that make a program write a file or start another. Git accepts any unique prefix of a long option. */
const WRITING_ARGUMENTS = new Map([
  ["find", /^-(delete|exec|ok|fprint|fls)/],
  ["git", /^(--ou|--op|--ext|-\w*O)/],
  ["rg", /^--(pre|hostname-bin)/],
]);

/** With these, Bash or PowerShell can expand a word to something that the word does not show. */
const OPAQUE_SYNTAX = /[{@]/;

const isReadOnlySimpleCommand = ({ words: [program = "", ...args] }: Command): boolean => {
  if (READ_ONLY_PROGRAMS.has(program)) return true;
  if (program === "git" && !READ_ONLY_GIT_COMMANDS.has(args[0] ?? "")) return false;
  const writingArgument = WRITING_ARGUMENTS.get(program);
  return writingArgument !== undefined && !args.some((arg) => arg.includes(UNKNOWN) || writingArgument.test(arg));
};

export const isReadOnlyCommand = (script: string): boolean => {
  if (OPAQUE_SYNTAX.test(script) || inspectShellSyntax(script)?.redirectsToFile !== false) return false;
  return listSimpleCommands(script)?.every(isReadOnlySimpleCommand) === true;
};
