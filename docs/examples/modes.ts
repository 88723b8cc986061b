// `/ask` and `/plan` let only read-only subagents start. `/build` lifts that.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ModeEvent } from "pi-ming-subagents";

const MODES = {
  ask: "Answer questions without changing files",
  plan: "Plan without changing files",
  build: "Allow changes again",
} as const;
const WRITING_TOOLS = ["edit", "write", "bash", "powershell"];

export default function (pi: ExtensionAPI) {
  let currentMode: keyof typeof MODES = "build";

  for (const mode of ["ask", "plan", "build"] as const) {
    pi.registerCommand(mode, {
      description: MODES[mode],
      handler: async (_args, ctx) => {
        currentMode = mode;
        pi.events.emit("ming:mode", { mode } satisfies ModeEvent);
        ctx.ui.setStatus("mode", mode === "build" ? undefined : `${mode} mode`);
      },
    });
  }

  // The event restricts only subagents, so this extension restricts the main agent.
  pi.on("tool_call", ({ toolName }) => {
    if (currentMode === "build" || !WRITING_TOOLS.includes(toolName)) return undefined;
    return { block: true, reason: `${toolName} is off in ${currentMode} mode. The user can switch with /build.` };
  });
}
