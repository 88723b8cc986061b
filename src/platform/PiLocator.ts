// Finds Pi and its directories for a front end that runs outside Pi.
import { accessSync, constants, existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import * as Result from "effect/Result";
import { refuse, Refused } from "../domain/Errors.ts";
import { expandPath, listAncestors, resolveRealPath } from "../shared/Paths.ts";
import { checkPiVersion } from "../shared/Version.ts";
import { findProgram, isFile, listPathDirectories } from "./ProgramSearch.ts";

const PI_PACKAGE = "@earendil-works/pi-coding-agent";

interface Manifest {
  readonly name?: string;
  readonly version?: string;
  readonly bin?: { readonly pi?: string };
}

const readManifest = (directory: string): Manifest | undefined =>
  Result.getOrUndefined(
    // npm validated these fields when it installed the package.
    Result.try(() => JSON.parse(readFileSync(join(directory, "package.json"), "utf8")) as Manifest),
  );

/** Pi's entry script, if its package is in `directory/node_modules`. */
const findInstalledScript = (directory: string): string | undefined => {
  const piDirectory = join(directory, "node_modules", PI_PACKAGE);
  const script = readManifest(piDirectory)?.bin?.pi;
  return script === undefined ? undefined : join(piDirectory, script);
};

const searchForPi = (packageDir: string): string | undefined => {
  // On Windows npm puts `pi.cmd` on PATH, which only a shell can run, and installs the package beside it.
  const shimDirectories = listPathDirectories().filter((directory) => existsSync(join(directory, "pi.cmd")));
  return (
    findProgram("pi") ??
    [...shimDirectories, ...listAncestors(packageDir)].map(findInstalledScript).find((script) => script !== undefined)
  );
};

interface PiInstallation {
  readonly path: string;
  /** The executable, then the entry script if there is one. */
  readonly command: ReadonlyArray<string>;
  /** Undefined for a wrapper script. */
  readonly version: string | undefined;
}

/** Uses `requestedPath`, or else PATH, or else a Pi installed beside this package. Refuses an unsupported version. */
export const findPi = (
  packageDir: string,
  requestedPath = process.env.MING_PI,
): Result.Result<PiInstallation, Refused> => {
  const fix = `Install it with "npm install -g ${PI_PACKAGE}", or set MING_PI to the path of its executable.`;
  const path = requestedPath ? expandPath(requestedPath, process.cwd()) : searchForPi(packageDir);
  if (path === undefined) return refuse("Pi was not found on PATH.", fix);
  const realPath = resolveRealPath(path);
  if (!isFile(realPath)) return refuse(`Pi was not found at ${path}.`, fix);

  const manifest = listAncestors(dirname(realPath))
    .map(readManifest)
    .find((candidate) => candidate?.name !== undefined);
  const version = manifest?.name?.endsWith("/pi-coding-agent") ? manifest.version : undefined;
  const versionError = version === undefined ? undefined : checkPiVersion(version);
  if (versionError !== undefined) return refuse(versionError, `It was found at ${path}.`);

  // A version manager's shim is a symlink to one executable that dispatches on argv[0], so it is not resolved.
  const command = /\.[cm]?js$/.test(realPath) ? [process.execPath, realPath] : [path];
  return Result.succeed({ path, version, command });
};

export interface ProjectOptions {
  /** The project directory. By default, the working directory of the process. */
  readonly cwd?: string | undefined;
  /** Trusts the project, as Pi's `--approve` does. */
  readonly approve?: boolean | undefined;
  /** The path of Pi's executable. By default `MING_PI`, or else it is searched for. */
  readonly pi?: string | undefined;
}

/** The value of the `RuntimePaths` service, which this directory may not import. */
type ResolvedPaths = Readonly<
  Record<"cwd" | "home" | "agentDir" | "packageDir" | "launchDir", string> &
    Record<"pi" | "argv", ReadonlyArray<string>>
>;

export const resolveRuntimePaths = (
  packageDir: string,
  piCommand: ReadonlyArray<string>,
  { cwd = ".", approve }: ProjectOptions,
): Result.Result<ResolvedPaths, Refused> =>
  Result.try({
    try: () => {
      const launchDir = process.cwd();
      const projectDirectory = resolveRealPath(expandPath(cwd, launchDir));
      // The trailing dot makes this fail for a file.
      accessSync(`${projectDirectory}/.`, constants.X_OK);
      return {
        cwd: projectDirectory,
        home: homedir(),
        agentDir: expandPath(process.env.PI_CODING_AGENT_DIR || "~/.pi/agent", launchDir),
        packageDir,
        pi: piCommand,
        argv: approve ? ["--approve"] : [],
        launchDir,
      };
    },
    catch: () =>
      new Refused({ problem: `cwd "${cwd}" is not an accessible directory.`, fix: "Specify an existing directory." }),
  });

export const resolveRuntimePathsWithPi = (
  packageDir: string,
  options: ProjectOptions,
): Result.Result<ResolvedPaths, Refused> =>
  Result.flatMap(findPi(packageDir, options.pi), ({ command }) => resolveRuntimePaths(packageDir, command, options));
