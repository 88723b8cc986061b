// Applies a role's command rules to every simple command of a shell script.
import { basename } from "node:path";
import { getShellScript, SHELLS, unwrapCommand } from "../git/GitInvocation.ts";
import { type Command, parseShellScript, type Step } from "../git/ShellParser.ts";
import { makeCommandMatcher } from "./Patterns.ts";
import {
  findPatternRestriction,
  findRestriction,
  findWorstCaseRestriction,
  type PermissionRule,
  type Permissions,
} from "./Permission.ts";
import { inspectShellSyntax } from "./ShellSyntax.ts";

/** A part of a call, and the rule that restricts it, if any. */
export interface Finding {
  /** A noun phrase. */
  readonly subject: string;
  readonly rule: PermissionRule | undefined;
}

const MAX_SCRIPT_DEPTH = 4;
/** Text that PowerShell and Bash split in the same way. */
const PLAIN_COMMAND = /^[\w ./:=-]*$/;
const UNPARSED_SUBJECT =
  "a script that cannot be checked (use plain commands, without backticks, arithmetic, process substitution or ${…} operators)";

const flattenSteps = (steps: ReadonlyArray<Step>): Array<Command> =>
  steps.flatMap((step) => (step._tag === "Command" ? [step] : flattenSteps(step.steps)));

export const listSimpleCommands = (script: string): Array<Command> | undefined => {
  const steps = parseShellScript(script);
  return steps && flattenSteps(steps);
};

/** Drops Git's global options, so that `git -C app push` matches `git push *`. */
const dropGitOptions = (args: ReadonlyArray<string>): ReadonlyArray<string> =>
  args.slice(
    args.findIndex(
      (arg, index) => !arg.startsWith("-") && !/^(-[cC]|--git-dir|--work-tree)$/.test(args[index - 1] ?? ""),
    ),
  );

const checkBashScript = (permissions: Permissions, script: string, depth: number): Array<Finding> => {
  const syntax = depth > MAX_SCRIPT_DEPTH ? undefined : inspectShellSyntax(script);
  const commands = syntax && listSimpleCommands(script);
  if (!commands) return [{ subject: UNPARSED_SUBJECT, rule: findWorstCaseRestriction(permissions) }];
  // A nested script is an argument of a command that was itself allowed.
  const findRule = depth === 0 ? findRestriction : findPatternRestriction;

  const checkCommand = ({ words, input }: Command): Array<Finding> => {
    const subject = `the command ${JSON.stringify(words.join(" "))}`;
    const [path = "", ...args] = unwrapCommand(words).words;
    const program = basename(path);
    const unwrapped = [program, ...(program === "git" ? dropGitOptions(args) : args)].join(" ");
    const findings = [
      { subject, rule: findRule(permissions, makeCommandMatcher(words.join(" "))) },
      { subject, rule: findPatternRestriction(permissions, makeCommandMatcher(unwrapped)) },
    ];
    if (program !== "eval" && !SHELLS.has(program)) return findings;
    const nestedScript = program === "eval" ? args.join(" ") : getShellScript(args, input);
    // A shell without a script argument or a here-document reads a file or a pipe.
    const isPiped = nestedScript === "" && args.every((arg) => arg.startsWith("-"));
    return [...findings, ...checkBashScript(permissions, nestedScript, isPiped ? Infinity : depth + 1)];
  };
  // A pattern such as `curl * | sh` spans commands.
  const matchesScript = makeCommandMatcher(script.trim());
  const scriptRule = findPatternRestriction(permissions, (rule) => /[|;&<>]/.test(rule.pattern) && matchesScript(rule));
  // No command pattern allows writing a file, so the default action applies.
  const redirectionRule = syntax.redirectsToFile ? findRule(permissions, () => false) : undefined;
  return [
    ...commands.flatMap(checkCommand),
    { subject: "this command line", rule: scriptRule },
    { subject: "redirection to a file", rule: redirectionRule },
  ];
};

/** `permissions` are the rules of the shell `tool`. */
export const checkShellScript = (permissions: Permissions, tool: string, script: string): Array<Finding> =>
  checkBashScript(permissions, script, tool === "powershell" && !PLAIN_COMMAND.test(script) ? Infinity : 0);
