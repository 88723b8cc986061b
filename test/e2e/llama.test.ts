import { expect, test } from "vitest";
import { PRICE, runMing, useFixture, writeFiles } from "../support/harness.ts";

test("ming runs on Pi's llama.cpp provider when that is the default", async () => {
  const fixture = await useFixture({ settings: { defaultProvider: "llama.cpp", defaultModel: "local" } });
  const baseUrl = fixture.model.getBaseUrl("llama.cpp");
  const model = { id: "local", name: "local", provider: "llama.cpp", api: "openai-completions", baseUrl };
  const limits = { reasoning: false, input: ["text"], cost: PRICE, contextWindow: 100_000, maxTokens: 1000 };
  // What `/login` and `/llama` store.
  writeFiles(fixture.agentDir, {
    "auth.json": { "llama.cpp": { type: "api_key", env: { LLAMA_BASE_URL: baseUrl } } },
    "models-store.json": { "llama.cpp": { models: [{ ...model, ...limits }], checkedAt: 0 } },
  });
  fixture.model.on("[local]", "Answered locally.");
  expect(await runMing(fixture, ["run", "[local]"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Answered locally."),
  });
  expect(fixture.model.requests).toMatchObject([{ provider: "llama.cpp", model: "local" }]);
});
