// Classifies extensions: a policy extension can block a tool call, or change what reaches the provider.
import type { Extension } from "@earendil-works/pi-coding-agent";
import { resolveRealPath } from "../../shared/Paths.ts";
import { DELEGATION_TOOLS, includesAny } from "../../shared/ToolNames.ts";
import { isThirdParty, type ParentResources } from "../Parent.ts";

export const REQUEST_HOOKS: ReadonlyArray<string> = ["before_provider_request", "before_provider_headers"];

/** Hooks that exist only to block or rewrite. A subagent that lacks one of its parent's does not start. */
export const ENFORCING_HOOKS: ReadonlyArray<string> = [
  "tool_call",
  "tool_result",
  "context",
  "context_with_system",
  ...REQUEST_HOOKS,
];

/** The other hooks can rewrite a prompt, a message or the history, although most handlers only observe them. */
const POLICY_HOOKS: ReadonlyArray<string> = [
  ...ENFORCING_HOOKS,
  "input",
  "before_agent_start",
  "message_end",
  "turn_end",
  "agent_before_settle",
  "session_before_compact",
];

export const findExtension = (extensions: ReadonlyArray<Extension>, path: string): Extension | undefined => {
  const realPath = resolveRealPath(path);
  return extensions.find(({ resolvedPath }) => resolveRealPath(resolvedPath) === realPath);
};

/** The subset of `hooks` that `extension` currently handles. */
export const listHandledHooks = ({ handlers }: Extension, hooks: ReadonlyArray<string>): Array<string> =>
  hooks.filter((hook) => (handlers.get(hook)?.length ?? 0) > 0);

export const isPolicyExtension = (extension: Extension): boolean =>
  listHandledHooks(extension, POLICY_HOOKS).length > 0;

/**
 * Completes a worker's discovery with the parent's running extensions. Those include an extension that fails to load
 * in a worker, and handlers that were subscribed after start-up.
 */
export const mergeParentHooks = (resources: ParentResources, running: ReadonlyArray<Extension>): ParentResources => ({
  ...resources,
  extensions: resources.extensions.map((info) => {
    const extension = isThirdParty(info.path) ? findExtension(running, info.path) : undefined;
    if (extension === undefined) return info;
    // By convention, another subagent package subscribes to nothing in a child process.
    const isSubagentPackage = includesAny([...extension.tools.keys()], DELEGATION_TOOLS);
    return {
      ...info,
      gate: isPolicyExtension(extension) || (info.gate && !info.failedToLoad),
      requiredHooks: isSubagentPackage ? [] : listHandledHooks(extension, ENFORCING_HOOKS),
    };
  }),
});
