// `/review [ref]` has a subagent review the changes since `ref`, in the progress overlay.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { SpawnEvent } from "pi-ming-subagents";

/** Pi prints a custom message as it is, and a model's text may hold escape sequences. */
const removeControlCharacters = (text: string) => text.replace(/[^\P{Cc}\n\t]/gu, "");

export default function (pi: ExtensionAPI) {
  pi.registerCommand("review", {
    description: "Review the changes since a commit (default HEAD)",
    handler: async (args, ctx) => {
      const ref = args.trim() || "HEAD";
      pi.events.emit("ming:spawn", {
        role: "review",
        description: `Review since ${ref}`,
        prompt: `Review the changes since ${ref}. List the findings by severity, each with its file and line.`,
        overlay: true,
        reply: (reply) => {
          if (!reply.ok) ctx.ui.notify(reply.error, "error");
          else if (reply.result.status === "cancelled") ctx.ui.notify("The review was cancelled.", "info");
          else pi.sendMessage({ customType: "review", content: removeControlCharacters(reply.text), display: true });
        },
      } satisfies SpawnEvent);
    },
  });
}
