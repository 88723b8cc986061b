// Keeps a role's dormant tools inactive until their extension activates them during a turn.
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { wrapToolRefresh } from "../platform/PiInternals.ts";

/** Call it after `session_start`, in which an extension may activate tools that the user later deactivated. */
export const deactivateDormantTools = (session: AgentSession, dormantTools: ReadonlyArray<string>): void => {
  const deactivateTools = (toolNames: ReadonlyArray<string>): void =>
    session.setActiveToolsByName(session.getActiveToolNames().filter((name) => !toolNames.includes(name)));
  deactivateTools(dormantTools);
  wrapToolRefresh(session, (refreshTools) => {
    const activeTools = session.getActiveToolNames();
    refreshTools();
    deactivateTools(dormantTools.filter((name) => !activeTools.includes(name)));
  });
};
