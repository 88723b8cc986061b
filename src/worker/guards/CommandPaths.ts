// Finds the paths that a shell script spells out, as arguments or in redirections.
import { glob } from "node:fs/promises";
import { resolve } from "node:path";
import { parseShellScript, type Step } from "../../domain/git/ShellParser.ts";
import { expandPath } from "../../shared/Paths.ts";
import { hasEntry } from "./ignore/PathResolution.ts";

export interface CommandPath {
  /** Absolute. */
  readonly path: string;
  /** Whether it is the target of an output redirection. */
  readonly isWrite: boolean;
}

/** A word that leaves the working directory, whether or not the file exists. */
const EXTERNAL_PATH = /^(?:\/|~(?:\/|$))|(?:^|\/)\.\.(?:\/|$)/;
/** A word with `*` or `?`, and no other syntax that Node's glob would expand. */
const SIMPLE_GLOB = /^(?=.*[*?])[^[\]{}()\\]{1,255}$/;

const isLocalPath = (word: string): boolean =>
  !word.startsWith("file:") && !/^\/dev\/(null|std(in|out|err))$/.test(word);

/** The paths that `word` may name. Any other word is not a path. */
const expandWord = async (word: string, cwd: string): Promise<Array<string>> => {
  const path = expandPath(word, cwd);
  // In Bash, `**` is `*` by default.
  const pattern = (word.startsWith("~") ? path : word).replace(/\*+/g, "*");
  const matches = SIMPLE_GLOB.test(word) ? await Array.fromAsync(glob(pattern, { cwd })) : [];
  return [
    ...(EXTERNAL_PATH.test(word) || hasEntry(path) ? [path] : []),
    ...matches.map((match) => resolve(cwd, match)),
  ];
};

const listStepPaths = async (steps: ReadonlyArray<Step>, initialDirectory: string): Promise<Array<CommandPath>> => {
  const paths: Array<Array<CommandPath>> = [];
  let cwd = initialDirectory;
  for (const step of steps) {
    if (step._tag === "Subshell") {
      paths.push(await listStepPaths(step.steps, cwd));
      continue;
    }
    const args = step.words.slice(1).filter(isLocalPath);
    for (const word of args) paths.push((await expandWord(word, cwd)).map((path) => ({ path, isWrite: false })));
    for (const { path, isWrite } of step.redirections)
      if (isLocalPath(path)) paths.push([{ path: expandPath(path, cwd), isWrite }]);
    const [target = "~"] = args;
    if (step.words[0] === "cd" && hasEntry(expandPath(target, cwd))) cwd = expandPath(target, cwd);
  }
  return paths.flat();
};

export const listCommandPaths = (script: string, cwd: string): Promise<Array<CommandPath>> =>
  listStepPaths(parseShellScript(script) ?? [], cwd);
