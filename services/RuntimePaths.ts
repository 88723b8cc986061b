import * as Context from "effect/Context";

/** The directories and command lines of this process. They never change. */
export class RuntimePaths extends Context.Service<
  RuntimePaths,
  {
    /** The parent's directory. */
    readonly cwd: string;
    readonly home: string;
    readonly agentDir: string;
    /** The root of this package. */
    readonly packageDir: string;
    /** How to start Pi: the executable, then its entry script if it has one. Empty if Pi was not found. */
    readonly pi: ReadonlyArray<string>;
    /** The parent's Pi command line, and the directory that its relative paths start from. */
    readonly argv: ReadonlyArray<string>;
    readonly launchDir: string;
  }
>()("ming/RuntimePaths") {}
