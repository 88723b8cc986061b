import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  type Fixture,
  type ModelRequest,
  type Pi,
  type Reply,
  delegate,
  makeFixture,
  PRICE,
  sharePi,
  startPi,
  useFixture,
  writeFiles,
} from "../support/harness.ts";

const formatModel = ({ provider, model }: ModelRequest) => `${provider}/${model}`;
const LIST_FILES: Reply = { calls: [["ls", {}]] };

/** Adds to the providers of the fixture's `models.json`. */
const addProviders = (fixture: Fixture, providers: object) => {
  const existing = JSON.parse(fixture.read(join(fixture.agentDir, "models.json"))) as { providers: object };
  writeFiles(fixture.agentDir, { "models.json": { providers: { ...existing.providers, ...providers } } });
};
const defineProvider = (fixture: Fixture, name: string) => ({
  baseUrl: fixture.model.getBaseUrl(name),
  api: "openai-completions",
  models: [
    { id: "main", name: "main", reasoning: false, input: ["text"], cost: PRICE, contextWindow: 1e6, maxTokens: 1000 },
  ],
});
const writeExtension = (fixture: Fixture, body: string) =>
  writeFiles(fixture.agentDir, { "extensions/provider.js": `export default (pi) => { ${body} };` });

describe("the choice of a model", () => {
  const shared = sharePi({ args: ["--model", "scripted/thinker", "--thinking", "high"] });
  let taskCount = 0;
  const runSubagent = async (config: object, input = {}, agent = "explore") => {
    const task = `question ${++taskCount}.`;
    writeFiles(shared.fixture.agentDir, { "ming-core.json": config });
    const result = await shared.pi.call("subagent", { agent, task, input: JSON.stringify(input) });
    return { result, request: shared.model.getRequests(task)[0] };
  };
  const repoSearch = { model: "scripted/cheap" };
  const defineRole = (fields: object) => ({ roles: { explore: { prompt: "Look.", ...fields } } });
  const routed = { ...defineRole({ model: "other/main" }), roleModels: { explore: "other/small" } };

  test.each([
    ["the parent's", {}, {}, "scripted/thinker"],
    ["then repoSearch.model", { repoSearch }, {}, "scripted/cheap"],
    ["then the role's", { repoSearch, subagents: defineRole({ model: "other/main" }) }, {}, "other/main"],
    ["then roleModels", { repoSearch, subagents: routed }, {}, "other/small"],
    ["then the call's", { repoSearch, subagents: routed }, { model: "scripted/main" }, "scripted/main"],
    ["an alias, on the parent's provider first", { subagents: defineRole({ model: "Main" }) }, {}, "scripted/main"],
    ["an alias that only another provider has", { subagents: defineRole({ model: "small" }) }, {}, "other/small"],
  ])("%s", async (_, config, input, expected) => {
    const { request } = await runSubagent(config, input);
    expect(formatModel(request!)).toBe(expected);
    expect(request!.authorization).toBe(`Bearer key-${request!.provider}`);
  });

  test("repoSearch.model is for explore alone", async () => {
    expect(formatModel((await runSubagent({ repoSearch }, {}, "plan")).request!)).toBe("scripted/thinker");
  });

  test.each([
    ["the parent's", {}, {}, "high"],
    ["the role's", { thinkingLevel: "low" }, {}, "low"],
    ["a suffix's", { model: "scripted/thinker:medium" }, {}, "medium"],
    ["the call's", { thinkingLevel: "low" }, { thinkingOverride: "medium" }, "medium"],
    ["none for a model that does not reason", { model: "scripted/main", thinkingLevel: "low" }, {}, undefined],
  ])("the thinking level is %s", async (_, fields, input, expected) => {
    expect((await runSubagent({ subagents: defineRole(fields) }, input)).request!.body.reasoning_effort).toBe(expected);
  });

  test("an unknown model is an error that names the alternatives", async () => {
    const { result, request } = await runSubagent({ subagents: defineRole({ model: "scripted/chaep" }) });
    expect(result).toMatchObject({ isError: true, text: expect.stringContaining("scripted/cheap") });
    expect(request).toBeUndefined();
  });
});

describe("any model that works in the parent", () => {
  /** Delegates a task of two requests, and returns those requests. */
  const runTask = async (fixture: Fixture, pi: Pi, role = "explore") => {
    const prompt = `task ${fixture.model.requests.length}.`;
    fixture.model.on(prompt, LIST_FILES, "Seen.");
    const result = await delegate(pi, prompt, { role });
    expect(result.text).toContain("Seen.");
    expect(result.details.status).toBe("completed");
    return fixture.model.getRequests(prompt);
  };
  const getRoutes = (requests: ModelRequest[]) => [
    ...new Set(requests.map((request) => `${formatModel(request)} ${request.authorization}`)),
  ];

  describe("with providers from an extension", () => {
    let fixture: Fixture;
    let pi: Pi;
    beforeAll(async () => {
      fixture = await makeFixture();
      addProviders(fixture, { keyless: defineProvider(fixture, "keyless") });
      writeExtension(
        fixture,
        `pi.registerProvider("acme", ${JSON.stringify({ ...defineProvider(fixture, "acme"), apiKey: "acme-key" })});
         pi.registerProvider("other", { baseUrl: "${fixture.model.getBaseUrl("proxy")}" });
         pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
           route: (_, ctx) => ({ model: ctx.modelRegistry.find("scripted", "cheap"), thinkingLevel: "off" }) });`,
      );
      pi = await startPi(fixture);
    });
    afterEach(() => fixture.configure({}));
    afterAll(() => fixture.close());

    test("but not one whose provider has no key, though another provider has that id", async () => {
      fixture.configure({ roleModels: { explore: "keyless/main" } });
      const result = await delegate(pi, "look around");
      expect(result).toMatchObject({ isError: true, text: expect.stringContaining("keyless/main") });
      expect(fixture.model.getRequests("look around")).toEqual([]);
    });

    test("from a provider that the extension redirected", async () => {
      fixture.configure({ roleModels: { explore: "other/small" } });
      expect(getRoutes(await runTask(fixture, pi))).toEqual(["proxy/small Bearer key-other"]);
    });

    test.each([
      ["a registered provider", "acme", "main", "acme/main Bearer acme-key"],
      ["a virtual model", "router", "auto", "scripted/cheap Bearer key-scripted"],
    ])("%s", async (_, provider, modelId, expectedRoute) => {
      await pi.send({ type: "set_model", provider, modelId });
      for (const role of ["explore", "implement"])
        expect(getRoutes(await runTask(fixture, pi, role))).toEqual([expectedRoute]);
      expect((await pi.stats()).cost).toBeCloseTo(fixture.model.billed.cost, 9);
    });
  });

  test("with a key from --api-key, which only that provider's subagents use", async () => {
    const fixture = await useFixture({ subagents: { roleModels: { plan: "other/main" } } });
    const pi = await startPi(fixture, { args: ["--model", "scripted/main", "--api-key", "typed-key"] });
    expect(getRoutes(await runTask(fixture, pi))).toEqual(["scripted/main Bearer typed-key"]);
    expect(getRoutes(await runTask(fixture, pi, "plan"))).toEqual(["other/main Bearer key-other"]);
  });

  test("after the user changes a provider or a key while a worker is running", async () => {
    const fixture = await useFixture();
    // Pi reads these files again when the user opens /model or signs in.
    writeExtension(
      fixture,
      `pi.registerCommand("refresh", { handler: async (_, ctx) => void (await ctx.modelRegistry.refresh({ allowNetwork: false })) });`,
    );
    const pi = await startPi(fixture);
    await runTask(fixture, pi, "plan");

    addProviders(fixture, { scripted: { ...defineProvider(fixture, "moved"), apiKey: "new-key" } });
    await pi.prompt("/refresh");
    expect(getRoutes(await runTask(fixture, pi, "design-explorer"))).toEqual(["moved/main Bearer new-key"]);

    writeFiles(fixture.agentDir, { "auth.json": { scripted: { type: "api_key", key: "signed-in" } } });
    await pi.prompt("/refresh");
    expect(getRoutes(await runTask(fixture, pi, "review"))).toEqual(["moved/main Bearer signed-in"]);

    addProviders(fixture, { late: { ...defineProvider(fixture, "late"), apiKey: "late-key" } });
    fixture.configure({ roleModels: { explore: "late/main" } });
    await pi.prompt("/refresh");
    expect(getRoutes(await runTask(fixture, pi))).toEqual(["late/main Bearer late-key"]);
  });

  /** A token endpoint whose refresh tokens work once, and whose access tokens are due for refresh at once. */
  const startTokenServer = async () => {
    let issuedCount = 0;
    const server = createServer((request, response) => {
      void text(request).then((body) => {
        const valid = new URLSearchParams(body).get("refresh_token") === `refresh-${issuedCount}`;
        if (valid) issuedCount++;
        response.writeHead(valid ? 200 : 400, { "content-type": "application/json" });
        const tokens = {
          access_token: `access-${issuedCount}`,
          refresh_token: `refresh-${issuedCount}`,
          expires_in: 1,
        };
        response.end(JSON.stringify(valid ? tokens : { error: "invalid_grant" }));
      });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  };

  test.each(["kimi-coding", "acme"])("with an OAuth login to %s that is refreshed during the run", async (provider) => {
    const url = await startTokenServer();
    const fixture = await useFixture({
      env: { KIMI_CODE_OAUTH_HOST: url },
      agent: { "auth.json": { [provider]: { type: "oauth", access: "access-0", refresh: "refresh-0", expires: 0 } } },
    });
    if (provider === "kimi-coding") addProviders(fixture, { [provider]: defineProvider(fixture, provider) });
    else {
      writeExtension(
        fixture,
        `pi.registerProvider("acme", { ...${JSON.stringify(defineProvider(fixture, "acme"))}, oauth: {
           name: "Acme", login: async () => ({}), getApiKey: ({ access }) => access,
           refreshToken: async ({ refresh }) => {
             const tokens = await (await fetch("${url}", { method: "POST", body: "refresh_token=" + refresh })).json();
             return { access: tokens.access_token, refresh: tokens.refresh_token, expires: 0 };
           } } });`,
      );
    }
    const pi = await startPi(fixture, { args: ["--model", `${provider}/main`] });
    const tokens = (await runTask(fixture, pi)).map(({ authorization }) => authorization);
    expect(new Set(tokens).size).toBe(2);
    // The parent's request after the subagent's shows that its login survived.
    expect(fixture.model.requests.map(({ authorization }) => authorization)).toEqual(
      Array(4).fill(expect.stringMatching(/^Bearer access-[1-9]/)),
    );
  });
});
