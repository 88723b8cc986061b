// The benchmark's baseline: a Pi extension that starts one `pi` process for each subagent.
import { execFile } from "node:child_process";
import type { AgentToolResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function registerBaselineTool(pi: ExtensionAPI) {
  pi.registerTool({
    name: "spawn_subagent",
    label: "Subagent",
    description: "Runs a prompt in another pi process.",
    parameters: { type: "object", properties: { prompt: { type: "string" } } },
    execute: (_, { prompt }) =>
      new Promise<AgentToolResult<object>>((resolve, reject) => {
        const args = [process.argv[1]!, "-p", "--no-session", "--no-extensions", String(prompt)];
        execFile(process.execPath, args, (error, text) =>
          error ? reject(new Error(error.message)) : resolve({ content: [{ type: "text", text }], details: {} }),
        ).stdin?.end();
      }),
  });
}
