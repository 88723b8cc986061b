import { readFileSync } from "node:fs";
import * as Pi from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import { afterEach, describe, expect, it, vi } from "vitest";
import { type Ask, Trust } from "../../services/Trust.ts";
import type { PiTrust } from "../../src/domain/Parent.ts";
import { readRecordedTrust } from "../../src/platform/PiTrust.ts";
import { makeHome } from "../support/directories.ts";
import type { Files } from "../support/fixture.ts";

const TRUST_FILE = ".pi/agent/ming-trust.json";

const setUp = (files: Files = {}) => {
  const home = makeHome({ "project/.pi/agents/local.md": "A prompt.", ...files });
  const runtime = home.makeRuntime();
  return {
    ...home,
    decideTrust: (piTrust: PiTrust, ask?: Ask) =>
      runtime.runPromise(Trust.use((trust) => trust.decideTrust(piTrust, ask))),
    readTrustFile: () => readFileSync(home.getPath(TRUST_FILE), "utf8"),
  };
};
const makeAsk = (answer: boolean | null) => vi.fn(() => Effect.succeed(answer));

describe("a project with roles", () => {
  it.each<[PiTrust, boolean]>([
    ["yes", true],
    ["no", false],
  ])("follows Pi's decision %s without a dialog", async (piTrust, trusted) => {
    const ask = makeAsk(!trusted);
    expect(await setUp().decideTrust(piTrust, ask)).toMatchObject({ trusted });
    expect(ask).not.toHaveBeenCalled();
  });

  it.each([true, false])("saves the answer %s beside earlier ones, and asks only once", async (trusted) => {
    const { decideTrust, readTrustFile, getPath, makeRuntime } = setUp({
      [TRUST_FILE]: { formatVersion: 1, projects: { "/other": true } },
    });
    const ask = makeAsk(trusted);
    const decisions = await Promise.all([decideTrust("undecided", ask), decideTrust("undecided", ask)]);
    decisions.push(await makeRuntime().runPromise(Trust.use((trust) => trust.decideTrust("undecided", ask))));
    expect(decisions.map((decision) => decision.trusted)).toEqual([trusted, trusted, trusted]);
    expect(ask).toHaveBeenCalledOnce();
    expect(JSON.parse(readTrustFile())).toEqual({
      formatVersion: 1,
      projects: { "/other": true, [getPath("project")]: trusted },
    });
  });

  it("asks again after a dismissed dialog", async () => {
    const { decideTrust } = setUp();
    expect(await decideTrust("undecided", makeAsk(null))).toMatchObject({ trusted: false });
    expect(await decideTrust("undecided", makeAsk(true))).toEqual({ trusted: true });
  });
});

describe.each([
  ["malformed", '{"formatVersion": 1, "projects": {"/other": true', "not valid JSON"],
  ["of the wrong type", '{"formatVersion": 1, "projects": {"/other": "yes"}}', 'cannot be "yes"'],
  ["in a newer format", '{"formatVersion": 2, "decisions": []}', "formatVersion is 2"],
])("a trust file that is %s", (_, text, problem) => {
  it("is kept and named in the error, and the answer applies to later calls", async () => {
    const { decideTrust, readTrustFile, getPath } = setUp({ [TRUST_FILE]: text });
    const ask = makeAsk(true);
    await expect(decideTrust("undecided", ask)).rejects.toMatchObject({
      _tag: "BadFile",
      file: getPath(TRUST_FILE),
      problem: expect.stringContaining(problem),
    });
    expect(await decideTrust("undecided", ask)).toEqual({ trusted: true });
    expect(ask).toHaveBeenCalledOnce();
    expect(readTrustFile()).toBe(text);
  });

  it("is named in the note when no dialog is possible", async () => {
    const { decideTrust, getPath } = setUp({ [TRUST_FILE]: text });
    expect(await decideTrust("undecided")).toEqual({
      trusted: false,
      note: expect.stringContaining(`repair ${getPath(TRUST_FILE)}`),
    });
  });
});

describe("Pi's recorded trust", () => {
  afterEach(() => vi.unstubAllEnvs());

  it.each<[{ argv?: string[]; stored?: boolean; defaultProjectTrust?: string }, PiTrust]>([
    [{ argv: ["--approve"] }, "yes"],
    [{ argv: ["--no-approve"], stored: true }, "no"],
    [{ defaultProjectTrust: "always" }, "yes"],
    [{ defaultProjectTrust: "never" }, "no"],
    [{ stored: true }, "yes"],
    [{ stored: false, defaultProjectTrust: "always" }, "no"],
    [{}, "undecided"],
  ])("with %j is %s", ({ argv = [], stored, defaultProjectTrust }, expected) => {
    const { runtimePaths, writeFile } = makeHome({ ".pi/agent/settings.json": { defaultProjectTrust } });
    writeFile(".pi/agent/trust.json", { [runtimePaths.cwd]: stored });
    vi.stubEnv("PI_CODING_AGENT_DIR", runtimePaths.agentDir);
    expect(readRecordedTrust(Pi, runtimePaths.cwd, argv)).toBe(expected);
  });
});
