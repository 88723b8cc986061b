import * as Result from "effect/Result";
import * as Predicate from "effect/Predicate";
import * as Schema from "effect/Schema";
import { CHILD_MARK } from "../shared/WorkerLaunch.ts";

/** The call is invalid or not permitted. Nothing was started. */
export class Refused extends Schema.TaggedError<Refused>()("Refused", { problem: Schema.String, fix: Schema.String }) {
  override get message(): string {
    return `${this.problem} ${this.fix}`;
  }
}

export const refuse = (problem: string, fix: string): Result.Result<never, Refused> =>
  Result.fail(new Refused({ problem, fix }));

/** A configuration file, role file or stored run cannot be used. */
export class BadFile extends Schema.TaggedError<BadFile>()("BadFile", {
  file: Schema.String,
  line: Schema.optional(Schema.Int),
  problem: Schema.String,
  fix: Schema.String,
}) {
  override get message(): string {
    return `${this.file}${this.line === undefined ? "" : `:${this.line}`}: ${this.problem} ${this.fix}`;
  }
}

/** A worker did not start, died, or could not open a session. */
export class WorkerFailed extends Schema.TaggedError<WorkerFailed>()("WorkerFailed", {
  problem: Schema.String,
  /** Whether the worker's process has ended, so that another worker may succeed. */
  hasExited: Schema.optional(Schema.Boolean),
}) {
  override get message(): string {
    return this.problem;
  }
}

export type CallError = Refused | BadFile | WorkerFailed;

export const getErrorMessage = (cause: unknown): string => (cause instanceof Error ? cause.message : String(cause));

export const checkNotInSubagent = (env: Readonly<Record<string, string | undefined>>): Result.Result<void, Refused> =>
  env[CHILD_MARK] === "1"
    ? refuse("A subagent cannot start another subagent.", "Do the work yourself, and say in your report what is left.")
    : Result.void;

/** The `code` of a Node.js system error, such as "ENOENT". */
export const getErrorCode = (cause: unknown): string | undefined =>
  Predicate.hasProperty(cause, "code") ? String(cause.code) : undefined;
