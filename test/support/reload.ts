// A Pi extension. RPC mode has no `/reload`, so this adds a command that does the same.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function (pi: ExtensionAPI) {
  pi.registerCommand("reload-now", { description: "Reload Pi's resources", handler: (_args, ctx) => ctx.reload() });
}
