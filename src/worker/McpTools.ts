// MCP servers connect in the background, so their tools are registered some time after a session starts.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import type * as Latch from "effect/Latch";
import * as Schedule from "effect/Schedule";
import { WorkerFailed } from "../domain/Errors.ts";
import { findHiddenShell, listResultTools } from "../domain/results/ResultContract.ts";
import type { SessionSpec } from "../domain/WorkerProtocol.ts";
import { formatList, matchesWildcard } from "../shared/Text.ts";
import { isMcpTool, WRITE_TOOLS } from "../shared/ToolNames.ts";

const CONNECT_TIMEOUT_MS = 15_000;
const POLL_INTERVAL_MS = 25;

const findRegisteredTools = (pi: ExtensionAPI, patterns: ReadonlyArray<string>): Array<string> =>
  pi
    .getAllTools()
    .map(({ name }) => name)
    .filter((name) => patterns.some((pattern) => matchesWildcard(pattern, name)));

/** Waits for the MCP tools in `spec.tools`. A role that does not inherit fails if a tool that it names is missing. */
export const awaitMcpTools = Effect.fnUntraced(function* (
  pi: ExtensionAPI,
  spec: SessionSpec,
  aborted: Latch.Latch,
): Effect.fn.Return<void, WorkerFailed> {
  const requested = spec.tools.filter(isMcpTool);
  const names = requested.filter((name) => !name.includes("*"));
  const hasPatterns = names.length < requested.length;
  const findMissingTools = (): Array<string> => names.filter((name) => findRegisteredTools(pi, [name]).length === 0);
  // A server whose tools are declared by default is never a pending namespace, so no promise signals its connection.
  const isConnecting = (): boolean =>
    findMissingTools().length > 0 || (hasPatterns && pi.getPendingNamespaces().length > 0);

  yield* Effect.repeat(Effect.void, {
    while: () => isConnecting() && !aborted.isOpen(),
    schedule: Schedule.spaced(POLL_INTERVAL_MS),
    times: CONNECT_TIMEOUT_MS / POLL_INTERVAL_MS,
  });
  const missing = findMissingTools();
  if (missing.length === 0 || spec.inherit || aborted.isOpen()) return;
  return yield* new WorkerFailed({
    problem: `No MCP server provided ${formatList(missing, 8)} in the subagent. Check the server with /mcp.`,
  });
});

/** Activates the role's tools, including those that register as inactive, and deactivates its `callableTools`. */
export const activateTools = (pi: ExtensionAPI, spec: SessionSpec): void => {
  const { tools, callableTools, inherit, ownPaths = [] } = spec;
  const { activated = [], dormant = [], patterns = [] } = spec.lateTools ?? {};
  // An inheriting role leaves the other tools to the extensions, as its parent does.
  const isAlwaysActive = (name: string): boolean =>
    !inherit || isMcpTool(name) || activated.includes(name) || (ownPaths.length > 0 && WRITE_TOOLS.includes(name));
  const lateTools = findRegisteredTools(pi, [...dormant, ...patterns]);
  const isKept = (name: string): boolean => (inherit || lateTools.includes(name)) && !callableTools.includes(name);
  const roleTools = [...pi.getActiveTools().filter(isKept), ...findRegisteredTools(pi, tools.filter(isAlwaysActive))];
  const hiddenShell = findHiddenShell(spec.contract);
  pi.setActiveTools([...roleTools.filter((name) => name !== hiddenShell), ...listResultTools(spec.contract)]);
};
