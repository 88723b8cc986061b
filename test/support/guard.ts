// The ignore guard around Pi's real tools and real Git, without a session.
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import * as Pi from "@earendil-works/pi-coding-agent";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import { expect, onTestFinished, vi } from "vitest";
import { makeIgnoreGuard } from "../../src/worker/guards/IgnoreGuard.ts";
import { type Files, useFixture, type FixtureOptions } from "./harness.ts";

export type Input = Record<string, unknown>;

export const TOOLS = { read: Pi.createReadTool, grep: Pi.createGrepTool, find: Pi.createFindTool, ls: Pi.createLsTool };
export const RESTRICTED_MESSAGE = "is closed to this subagent";
const PROJECT = {
  ".gitignore": ".env\nbuild/\n*.log\n!keep.log\n",
  ".env": "needle SECRET\n",
  "build/out.js": "needle SECRET\n",
  "debug.log": "needle SECRET\n",
  "keep.log": "needle kept\n",
  "src/a.js": "needle open\n",
};

export const runTool = (tool: string, cwd: string, input: Input) =>
  TOOLS[tool as keyof typeof TOOLS](cwd)
    .execute("", input as never)
    .then(
      (result) => ({ ...result, isError: false }),
      (error: Error) => ({ content: [{ type: "text", text: error.message }], isError: true }),
    );
export const getText = ({ content }: { content?: Array<object> }) => (content as Array<{ text: string }>)[0]!.text;
export const getSortedLines = (text: string) => text.split("\n").sort();
export const makeFiles = (count: number, name: (index: number) => string): Files =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [name(index), "needle SECRET\n"]));

/** One tool call as a session makes it. `reply` simulates the output of an extension's tool. */
export const makeGuardedCall = (cwd: string, { isBuiltIn = true } = {}) => {
  const scope = Scope.makeUnsafe();
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)));
  const guard = Effect.runSync(
    Scope.provide(makeIgnoreGuard(Pi, { cwd, project: cwd, isBuiltInTool: () => isBuiltIn }), scope),
  );
  return async (toolName: string, input: Input, reply?: string) => {
    const decision = await guard.call!({ type: "tool_call", toolCallId: "1", toolName, input });
    if (decision?.block) return decision.reason!;
    const raw = reply
      ? { content: [{ type: "text", text: reply }], isError: false }
      : await runTool(toolName, cwd, input);
    const event = { type: "tool_result", toolCallId: "1", toolName, input, ...raw };
    const guardedResult = { ...raw, ...(await guard.result!(event as Pi.ToolResultEvent)) };
    expect(JSON.stringify("details" in guardedResult ? guardedResult.details : "") ?? "").not.toContain("SECRET");
    return getText(guardedResult);
  };
};

export async function setUp(project: Files = {}, options: FixtureOptions & { isBuiltIn?: boolean } = {}) {
  const fixture = await useFixture({ project: { ...PROJECT, ...project }, ...options });
  for (const name of ["HOME", "USERPROFILE", "GIT_CONFIG_NOSYSTEM"]) vi.stubEnv(name, fixture.env[name]);
  vi.stubEnv("XDG_CONFIG_HOME", undefined);
  onTestFinished(() => void vi.unstubAllEnvs());
  const createSymlink = (name: string, target: string) => {
    mkdirSync(dirname(join(fixture.cwd, name)), { recursive: true });
    symlinkSync(target, join(fixture.cwd, name));
  };
  return { fixture, createSymlink, callTool: makeGuardedCall(fixture.cwd, options) };
}
