// What a worker needs to apply the user's policy extensions to a subagent as they apply to its parent.
import * as Schema from "effect/Schema";
import { BUILT_IN_TOOLS } from "../../shared/ToolNames.ts";
import { isThirdParty, type Parent, type ParentResources, PiTrust } from "../Parent.ts";

export const SessionPolicy = Schema.Struct({
  /** The extensions that must load, each with the hooks that it must handle. */
  extensions: Schema.Array(Schema.Struct({ path: Schema.String, requiredHooks: Schema.Array(Schema.String) })),
  /** The parent's. Some extensions read a project's rules only if it is trusted. */
  trust: PiTrust,
  /** Rules for a path in `repo` apply to the same path in the worktree at `path`. */
  worktree: Schema.optional(Schema.Struct({ repo: Schema.String, path: Schema.String })),
});
export type SessionPolicy = typeof SessionPolicy.Type;

/** Undefined if `loadedPaths` has no policy extension. One that replaces a built-in tool counts: it may be a sandbox. */
export const resolveSessionPolicy = (
  parent: Parent,
  resources: ParentResources,
  loadedPaths: ReadonlyArray<string>,
): SessionPolicy | undefined => {
  const replacesBuiltInTool = (path: string): boolean =>
    parent.tools.some(({ name, extension }) => extension === path && BUILT_IN_TOOLS.includes(name));
  const extensions = resources.extensions
    .filter(({ path, gate }) => isThirdParty(path) && loadedPaths.includes(path) && (gate || replacesBuiltInTool(path)))
    .map(({ path, requiredHooks = [] }) => ({ path, requiredHooks }));
  return extensions.length === 0 ? undefined : { extensions, trust: parent.trust };
};

/**
 * The directory that a session's extensions see as `ctx.cwd` and `process.cwd()`. Policy extensions find their rules
 * from it, so with any of them it is the parent's, whatever `cwd` the model chose.
 */
export const getSessionDirectory = (spec: {
  readonly cwd: string;
  readonly projectDirectory: string;
  readonly policy?: SessionPolicy | undefined;
}): string => (spec.policy ? spec.projectDirectory : spec.cwd);
