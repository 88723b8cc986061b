import { expect, test } from "vitest";
import { delegate, usePi, waitUntil } from "../support/harness.ts";

const outputSchema = JSON.stringify({ type: "object", properties: { isValid: { type: "boolean" } } });

test("the user's gates, redactors and model scope apply, and ming:spawn takes a schema", async () => {
  const extension = `export default (pi) => {
    pi.on("tool_call", ({ toolName, input }) =>
      toolName === "structured_output" || input.command?.includes("forbidden") ? { block: true, reason: "GATE" } : undefined);
    pi.on("tool_result", ({ content }) => ({ content: content.map((part) => ({ ...part, text: part.text.replace("s3cret", "MASKED") })) }));
    pi.registerCommand("typed", { handler: (prompt, ctx) => new Promise((resolve) => pi.events.emit("ming:spawn", {
      prompt, outputSchema: ${outputSchema}, reply: ({ result }) => resolve(ctx.ui.notify(JSON.stringify(result.structuredOutput))),
    })) });
  };`;
  const { pi, model, fixture } = await usePi({
    project: { "key.txt": "s3cret" },
    agent: { "extensions/policy.js": extension },
    settings: { enabledModels: ["scripted/main", "scripted/cheap"] },
  });
  const blocked = await delegate(pi, "[blocked]", { role: "implement", verifyCommand: "touch forbidden" });
  expect(blocked.details).toMatchObject({ status: "failed", receipt: { verification: { status: "blocked" } } });
  expect([fixture.exists("forbidden"), model.getRequests("[blocked]").length]).toEqual([false, 1]);

  const masked = await delegate(pi, "[masked]", { verifyCommand: "cat key.txt; false" });
  expect(masked.details.error).toContain("MASKED");
  expect(JSON.stringify(model.requests)).not.toContain("s3cret");

  model.on("[typed]", { calls: [["structured_output", { isValid: true }]] }, "Done.");
  await pi.prompt("/typed [typed]");
  await waitUntil(() => pi.notifications().includes('{"isValid":true}'));

  expect((await delegate(pi, "x", { model: "cheap" })).details.model).toBe("scripted/cheap");
  expect((await delegate(pi, "x", { model: "other/main" })).text).toMatch(
    /"other\/main" is not among.*scripted\/cheap/,
  );
});
