// The options of a Pi session that depend on whether it loads a policy extension.
import type { ResourceLoader } from "@earendil-works/pi-coding-agent";
import { isThirdParty } from "../../domain/Parent.ts";
import { getSessionDirectory } from "../../domain/policy/SessionPolicy.ts";
import type { SessionSpec } from "../../domain/WorkerProtocol.ts";
import type { Pi } from "../../platform/PiModules.ts";
import { isInside, resolveRealPath } from "../../shared/Paths.ts";
import { truncateLine } from "../../shared/Text.ts";
import type { LoaderOptions } from "../PiSession.ts";
import { routeOwnFiles } from "./OwnFiles.ts";

/** Whether the session may start without the extension at `path`. */
export const isOptionalExtension = ({ policy }: SessionSpec, path: string): boolean =>
  isThirdParty(path) &&
  !path.startsWith("<") &&
  !policy?.extensions.some((extension) => resolveRealPath(extension.path) === resolveRealPath(path));

export const listLoadFailureNotes = (loader: ResourceLoader): Array<string> =>
  loader
    .getExtensions()
    .errors.map(
      ({ path, error }) => `The extension ${path} did not load, and was left out: ${truncateLine(error, 200)}`,
    );

/** Context files pass no gate, so those of a `cwd` outside the project and its worktree are not loaded. */
const getContextDirectory = ({ cwd, projectDirectory, policy }: SessionSpec): string => {
  const roots = [projectDirectory, policy?.worktree?.path ?? projectDirectory];
  return roots.some((root) => isInside(resolveRealPath(cwd), resolveRealPath(root))) ? cwd : projectDirectory;
};

export const getPolicyLoaderOptions = (Pi: Pi, agentDir: string, spec: SessionSpec): LoaderOptions => ({
  extensionsOverride: (result) => {
    if (spec.policy && spec.ownPaths?.length) routeOwnFiles(Pi, spec, result.extensions);
    return result;
  },
  agentsFilesOverride: (loaded) =>
    spec.contextFiles && getSessionDirectory(spec) !== spec.cwd
      ? { agentsFiles: Pi.loadProjectContextFiles({ cwd: getContextDirectory(spec), agentDir }) }
      : loaded,
});
