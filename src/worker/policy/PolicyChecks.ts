// Verifies that a session's policy extensions run as they do in the parent. Otherwise the subagent does not start.
import type { Extension, ExtensionError } from "@earendil-works/pi-coding-agent";
import { ENFORCING_HOOKS, findExtension, listHandledHooks } from "../../domain/policy/PolicyExtensions.ts";
import type { SessionPolicy } from "../../domain/policy/SessionPolicy.ts";

const NEXT_STEP = "Its rules would not apply. Fix it, or list it in subagents.excludeExtensions.";

/** Returns a message about the first extension whose `session_start` handler threw, or that lacks a required hook. */
export const findPolicyProblem = (
  policy: SessionPolicy,
  extensions: ReadonlyArray<Extension>,
  errors: ReadonlyArray<ExtensionError>,
): string | undefined => {
  for (const { path, requiredHooks } of policy.extensions) {
    const extension = findExtension(extensions, path);
    const hooks = extension ? listHandledHooks(extension, ENFORCING_HOOKS) : [];
    const failure = errors.find(
      ({ extensionPath, event }) => extensionPath === extension?.path && event === "session_start",
    );
    if (failure && hooks.length + requiredHooks.length > 0) {
      return `The extension ${path} did not start in a subagent: ${failure.error}. ${NEXT_STEP}`;
    }
    const missingHook = requiredHooks.find((hook) => !hooks.includes(hook));
    if (missingHook !== undefined) {
      return `The extension ${path} handles ${missingHook} in the parent, but not in a subagent. ${NEXT_STEP}`;
    }
  }
  return undefined;
};
