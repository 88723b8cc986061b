// A stdio MCP server with the tools `look` and `drop`. It is named by its argument.
import { createInterface } from "node:readline";

const name = process.argv[2];
const tools = ["look", "drop"].map((tool) => ({ name: tool, description: tool, inputSchema: { type: "object" } }));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name, version: "1" },
    },
    "tools/list": { tools },
    "tools/call": { content: [{ type: "text", text: `seen by ${name}` }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
}
