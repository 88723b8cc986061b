// The sandbox's line in `ming doctor`.
import * as Effect from "effect/Effect";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import * as Result from "effect/Result";
import type { Parent } from "../src/domain/Parent.ts";
import type { SandboxMode } from "../src/domain/sandbox/SandboxSpec.ts";
import { probeBubblewrap } from "../src/platform/Bubblewrap.ts";

export interface SandboxStatus {
  readonly status: "ok" | "warning" | "problem";
  readonly detail: string;
  readonly fix?: string;
}

const WITHOUT_SANDBOX =
  "A command's changes outside its write scope are reported and can be undone, but not prevented.";

export const getSandboxStatus = Effect.fnUntraced(function* (
  mode: SandboxMode,
  { tools }: Parent,
): Effect.fn.Return<SandboxStatus, never, ChildProcessSpawner> {
  if (mode === "off") return { status: "ok", detail: `subagents.sandbox is "off". ${WITHOUT_SANDBOX}` };
  const consequence = mode === "required" ? 'subagents.sandbox is "required", so no command runs.' : WITHOUT_SANDBOX;
  const extension = tools.find(({ name }) => name === "bash")?.extension;
  if (extension !== undefined) {
    const detail = `${extension} replaces bash, which therefore does not run in bubblewrap. ${consequence}`;
    return mode === "required" ? { status: "problem", detail, fix: 'Set it to "auto".' } : { status: "ok", detail };
  }
  return Result.match(yield* Effect.result(probeBubblewrap), {
    onSuccess: (program): SandboxStatus => ({ status: "ok", detail: `Write scopes bind the shell, with ${program}` }),
    onFailure: ({ problem, fix }): SandboxStatus => ({
      status: mode === "required" ? "problem" : "warning",
      detail: `${problem} ${consequence}`,
      fix,
    }),
  });
});
