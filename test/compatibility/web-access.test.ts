import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { afterAll, describe, expect, test } from "vitest";
import type { Call, ModelRequest } from "../support/harness.ts";
import { runInSubagent, runResearch, writeOutput } from "../support/policy.ts";
import { copyToLocations, LOCATIONS, runInParent, sharePiWith } from "./support.ts";

const PAGE = `PAGE-START\n${"A line of the page.\n".repeat(3000)}PAGE-END\n`;

/** Serves SearXNG's search API, and one page that is too long for one tool result. */
const server = createServer(({ url = "" }, response) => {
  const results = [{ title: "SEARCH-HIT", url: `http://127.0.0.1:${port}/page.txt`, content: "A summary." }];
  if (url.startsWith("/search"))
    response.setHeader("content-type", "application/json").end(JSON.stringify({ results }));
  else response.setHeader("content-type", "text/plain").end(PAGE);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address() as AddressInfo;
afterAll(() => void server.close());

const SEARCH: Call = ["web_search", { query: "a question" }];
const FETCH: Call = ["fetch_content", { url: `http://127.0.0.1:${port}/page.txt` }];
const DENIED_FETCH: Call = ["fetch_content", { url: `http://localhost:${port}/page.txt` }];
const options = {
  project: copyToLocations({ "open.txt": "" }),
  agent: {
    // These keys only point the package at loopback. Tool activation keeps its default.
    "web-search.json": {
      provider: "searxng",
      searxngBaseUrl: `http://127.0.0.1:${port}`,
      ssrf: { allowRanges: ["127.0.0.0/8"] },
      fetchContent: { domainPolicy: { deny: ["localhost"] } },
    },
    "agents/surfer.md": "---\ntools: web_search, fetch_content\n---\nSurf.",
  },
};

const readNextPage = ({ results }: ModelRequest) => {
  const [, responseId] = /responseId: "(\w+)"/.exec(results.at(-1)!)!;
  return { calls: [["get_search_content", { responseId, urlIndex: 0, offset: PAGE.length - 100 }]] as Array<Call> };
};
const toVerdicts = (results: ReadonlyArray<string>) => results.map((text) => /SEARCH-HIT|PAGE-START/.test(text));

describe.each([
  { name: "that can add tools", compat: { supportsMidConvoSystemMessages: true, supportsMidConvoToolAdditions: true } },
  { name: "that cannot add tools", compat: undefined },
])("on a model $name in mid-conversation", ({ compat }) => {
  const shared = sharePiWith("pi-web-access", { ...options, modelFields: { compat } });
  const enableCalls: Array<Call> = compat ? [["web_enable", {}]] : [];

  test("research searches, fetches and pages", async () => {
    const steps = [SEARCH, FETCH, readNextPage, writeOutput("Findings.")];
    const { started, result, results } = await runResearch(shared, {}, steps);
    expect(shared.model.requests[0]!.tools.includes("web_search")).toBe(compat === undefined);
    expect(started.text).not.toContain("No web tool");
    expect(results.slice(0, 3)).toEqual(
      ["SEARCH-HIT", "PAGE-START", "PAGE-END"].map((text) => expect.stringContaining(text)),
    );
    expect(results[1]).not.toContain("PAGE-END");
    expect(result.details.status).toBe("completed");
  });

  test("an inheriting role activates the tools as its parent does", async () => {
    const { results } = await runInSubagent(shared, { role: "implement" }, [...enableCalls, SEARCH]);
    expect(results.at(-1)).toContain("SEARCH-HIT");
  });

  test.each(LOCATIONS)("a subagent in $name gets the parent's verdicts", async ({ spawnOptions }) => {
    const calls = [SEARCH, FETCH, DENIED_FETCH];
    const { results } = await runInSubagent(shared, { role: "surfer", ...spawnOptions }, calls);
    const parentResults = (await runInParent(shared, [...enableCalls, ...calls])).slice(enableCalls.length);
    expect(toVerdicts(parentResults)).toEqual([true, true, false]);
    expect(toVerdicts(results), results.join("\n")).toEqual(toVerdicts(parentResults));
  });
});
