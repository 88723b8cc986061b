// An unsupported Node loads this file to report its own version, so it uses no recent syntax or API.

const MIN_NODE_VERSION = "26";
const MIN_PI_VERSION = "1.12";
/** Added `git merge-tree --write-tree`. */
const MIN_GIT_VERSION = "2.38";

/** Compares the major and minor components. */
const isAtLeast = (version: string, minVersion: string): boolean => {
  const [major = 0, minor = 0] = version.split(".").map((component) => parseInt(component, 10));
  const [minMajor = 0, minMinor = 0] = minVersion.split(".").map(Number);
  return major > minMajor || (major === minMajor && minor >= minMinor);
};

/** Returns the upgrade message if Pi `version` is unsupported. */
export const checkPiVersion = (version: string): string | undefined =>
  isAtLeast(version, MIN_PI_VERSION)
    ? undefined
    : `pi-ming-subagents needs Pi ${MIN_PI_VERSION} or later, and this is Pi ${version}. Run "pi update".`;

/** Returns the problem if `output`, which `git version` printed, names a version that cannot undo and apply. */
export const findGitVersionProblem = (output: string): string | undefined => {
  const [version = ""] = /\d+(\.\d+)+/.exec(output) ?? [];
  return isAtLeast(version, MIN_GIT_VERSION)
    ? undefined
    : `Undo and apply need Git ${MIN_GIT_VERSION} or later, and found version "${version}".`;
};

/** Returns the upgrade message if Node `version` is unsupported. Under Bun, which only emulates Node, it never is. */
export const checkNodeVersion = (version: string = process.versions.node): string | undefined =>
  "bun" in process.versions || isAtLeast(version, MIN_NODE_VERSION)
    ? undefined
    : `This is Node ${version}. Install Node ${MIN_NODE_VERSION} or later, which pi-ming-subagents needs.`;
