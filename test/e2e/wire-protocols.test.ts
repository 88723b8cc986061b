// Pi's own catalog entries for Anthropic, OpenAI and Google, redirected to the scripted model.
import { describe, expect, test } from "vitest";
import { type Call, delegate, type ModelRequest, sharePi, usePi } from "../support/harness.ts";

const READ: Call = ["read", { path: "README.md" }];
const WITH_ADDED_TOOLS = ["anthropic/claude-opus-5-5", "openai/gpt-6-sol"];
const MODELS = [...WITH_ADDED_TOOLS, "anthropic/claude-haiku-4-5", "openai/gpt-5.2", "google/gemini-3.5-flash"];

/** A request in the order in which providers cache it. Anthropic's breakpoint moves to the last message. */
const serializeRequest = ({ wireBody }: ModelRequest) => {
  const { tools, system, systemInstruction, messages, input, contents, thinking, reasoning } = wireBody;
  const items = [
    tools,
    system ?? systemInstruction,
    thinking ?? reasoning,
    ...((messages ?? input ?? contents) as object[]),
  ];
  return items.map((item) => JSON.stringify(item, (key, value) => (key === "cache_control" ? undefined : value)));
};

function expectPrefix(request: ModelRequest, earlierRequest: ModelRequest) {
  const prefix = serializeRequest(earlierRequest);
  expect(serializeRequest(request).slice(0, prefix.length)).toEqual(prefix);
  expect(request.wireBody.prompt_cache_key).toBe(earlierRequest.wireBody.prompt_cache_key);
}

const makeRole = (model: string) => ({ prompt: "You read.", model });
const shared = sharePi({
  wireProtocols: true,
  subagents: {
    roles: {
      "after-anthropic": makeRole("openai/gpt-6-sol"),
      "after-openai": makeRole("google/gemini-3.5-flash"),
      "after-google": makeRole("anthropic/claude-opus-5-5"),
      resilient: { prompt: "You read.", fallbackModels: ["other/main"] },
    },
  },
});

describe.each(MODELS)("on %s", (modelName) => {
  const [provider, modelId] = modelName.split("/") as [string, string];
  const mark = (name: string) => `[${name} on ${modelName}]`;

  async function startConversation() {
    await shared.pi.send({ type: "new_session" });
    await shared.pi.send({ type: "set_model", provider, modelId });
    return shared;
  }

  /** Returns the parent's request that made the call, and the fork's first. */
  async function runFork(name: string, role: string) {
    const { pi, model } = shared;
    const result = await delegate(pi, mark(name), { role, resumeFrom: "parent" });
    const request = model.getRequests(mark(name))[0]!;
    return { result, request, parentRequest: model.requests[model.requests.indexOf(request) - 1]! };
  }

  test("a delegation, a follow-up, a resume and a resume on another provider", async () => {
    const { pi, model } = await startConversation();
    model.on(mark("task"), { calls: [READ] }, ({ results }) => `Read: ${results[0]}`);
    const { details } = await delegate(pi, mark("task"));
    expect(details).toMatchObject({ model: modelName, report: expect.stringContaining("Read: A scratch project.") });

    model.on(mark("more"), "More.");
    const { subagentId } = details;
    expect((await pi.call("subagent_followup", { subagentId, task: mark("more") })).details.report).toBe("More.");
    await delegate(pi, mark("same role"), { resumeFrom: subagentId });
    expectPrefix(model.getRequests(mark("same role"))[0]!, model.getRequests(mark("more"))[0]!);

    const resumed = await delegate(pi, mark("elsewhere"), { role: `after-${provider}`, resumeFrom: subagentId });
    const request = model.getRequests(mark("elsewhere"))[0]!;
    expect(resumed.details.status).toBe("completed");
    expect(request.provider).not.toBe(provider);
    expect(request.results[0]).toContain("A scratch project.");
  });

  test("a fork starts with its parent's last request, and so does its follow-up", async () => {
    const { pi, model } = await startConversation();
    model.on(mark("fork"), { calls: [["spawn_subagent", { prompt: "nested" }]] }, "Forked.");
    const { result, request, parentRequest } = await runFork("fork", "implement");
    expect(result.details).toMatchObject({ report: "Forked.", notes: [] });
    expectPrefix(request, parentRequest);
    expect(request.results).toEqual([expect.stringContaining("This call started you")]);
    expect(model.getRequests(mark("fork"))[1]!.results.at(-1)).toContain("not found");

    await pi.call("subagent_followup", { subagentId: result.details.subagentId, task: mark("again") });
    expectPrefix(model.getRequests(mark("again"))[0]!, request);
  });

  test("a fork gets tools that its parent lacks, from the cache where the model can add tools", async () => {
    const { model } = await startConversation();
    model.on(mark("search"), { calls: [["ls", {}]] }, ({ results }) => results.at(-1)!);
    const { result, request, parentRequest } = await runFork("search", "fact-finder");
    expect(result.details.report).toContain("README.md");
    expect(JSON.stringify(request.wireBody)).toContain('"name":"ls"');
    if (WITH_ADDED_TOOLS.includes(modelName)) expectPrefix(request, parentRequest);
    expect(result.text.includes("cannot use its parent's prompt cache")).toBe(!WITH_ADDED_TOOLS.includes(modelName));
  });

  test("a rate limit falls back to the next model", async () => {
    const { pi, model } = await startConversation();
    model.on(mark("limited"), (request) =>
      request.provider === provider ? { status: 429, error: "Slow down." } : "From the fallback.",
    );
    const { details } = await delegate(pi, mark("limited"), { role: "resilient" });
    expect(details).toMatchObject({ report: "From the fallback.", modelSwitches: [{ from: modelName }] });
  });
});

test("siblings of one role share a cache key, and another role has its own", async () => {
  const { pi, model } = shared;
  await pi.send({ type: "set_model", provider: "openai", modelId: "gpt-5.2" });
  const keys: unknown[] = [];
  for (const [index, role] of ["explore", "explore", "review"].entries()) {
    await delegate(pi, `[sibling ${index}]`, { role });
    keys.push(model.getRequests(`[sibling ${index}]`)[0]!.wireBody.prompt_cache_key);
  }
  expect(keys[0]).toEqual(expect.any(String));
  expect(keys.map((key) => key === keys[0])).toEqual([true, true, false]);
});

test("two forks of one message each know their own call, under a system prompt that an extension replaced", async () => {
  const extension = `export default (pi) => pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: systemPrompt + " Turn " + Math.random() }));`;
  const { pi, model } = await usePi({ agent: { "extensions/prompt.js": extension } });
  const makeCall = (prompt: string): Call => ["spawn_subagent", { prompt, role: "implement", resumeFrom: "parent" }];
  model.on("Fork twice.", { calls: [makeCall("[left]"), makeCall("[right]")] }, "Done.");
  model.on(/\[(left|right)\]/, { text: "Report.", usage: { input: 100, cacheRead: 900, output: 1 } });
  await pi.prompt("Fork twice.");

  const [left, right] = [model.getRequests("[left]")[0]!, model.getRequests("[right]")[0]!];
  for (const request of [left, right]) expectPrefix(request, model.requests[0]!);
  const getOwnCalls = ({ results }: ModelRequest) => results.map((text) => text.includes("started you"));
  expect([getOwnCalls(left), getOwnCalls(right)]).toEqual([
    [true, false],
    [false, true],
  ]);
  expect(left.prompts.join()).toMatch(/You are a fork[^]*Your role[^]*\[left\]/);
  expect(model.requests.at(-1)!.results[0]).toContain("Input read from cache: 90%");
});
