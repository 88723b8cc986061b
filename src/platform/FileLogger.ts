// Writes warnings and ignored failures to `<agent dir>/ming.log`. Writes are synchronous, so none is lost at exit.
import { appendFileSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import * as Array from "effect/Array";
import * as Cause from "effect/Cause";
import type * as Layer from "effect/Layer";
import * as Logger from "effect/Logger";
import * as LogLevel from "effect/LogLevel";
import * as Predicate from "effect/Predicate";
import * as References from "effect/References";
import { statPath } from "../shared/Paths.ts";
import { truncateLine } from "../shared/Text.ts";

/** At this size the file is renamed to `ming.log.1`, replacing the previous one. */
export const MAX_LOG_BYTES = 1024 * 1024;
const MAX_ENTRY_LENGTH = 2_000;
const MAX_CAUSE_DEPTH = 3;

/** The message of any other error may quote a prompt, a report or a provider's response, and is omitted. */
const LOGGABLE_ERROR_NAMES = new Set([
  "BadFile",
  "GitFailed",
  "PlatformError",
  "RangeError",
  "ReferenceError",
  "TypeError",
  "WorkerFailed",
]);

const SECRET_VARIABLE_NAME = /KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL/i;
const MIN_SECRET_LENGTH = 8;
const SECRET_PATTERNS = [
  /(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{8,}/g,
  /(?<=(?:key|token|secret|password)["']?[=:] ?["']?)[^\s"',&]+/gi,
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /\b(?:sk-|gh[pousr]_|AIza|eyJ)[\w.-]{12,}/g,
];

export const getLogPath = (agentDir: string): string => join(agentDir, "ming.log");

const redactSecrets = (text: string): string => {
  const secretValues = Object.entries(process.env).flatMap(([name, value = ""]) =>
    SECRET_VARIABLE_NAME.test(name) && value.length >= MIN_SECRET_LENGTH ? [value] : [],
  );
  return [...secretValues, ...SECRET_PATTERNS].reduce<string>(
    (redacted, secret) => redacted.replaceAll(secret, "<redacted>"),
    text,
  );
};

/** The error's name, and either the first line of its message or its top stack frame. Fields are never included. */
const formatError = (error: unknown, depth = 0): string => {
  if (!(error instanceof Error)) return `<${typeof error}>`;
  if (LOGGABLE_ERROR_NAMES.has(error.name) || "syscall" in error) {
    return `${error.name}: ${error.message.split("\n", 1)[0]}`;
  }
  const topFrame = /^\s+(at .+:\d+:\d+\)?)$/m.exec(error.stack?.replace(error.message, "") ?? "")?.[1];
  const summary = topFrame === undefined ? error.name : `${error.name} ${topFrame}`;
  return error.cause === undefined || depth === MAX_CAUSE_DEPTH
    ? summary
    : `${summary}, caused by ${formatError(error.cause, depth + 1)}`;
};

const formatValue = (value: unknown): string =>
  Predicate.isString(value) || Predicate.isNumber(value) || Predicate.isBoolean(value)
    ? String(value)
    : formatError(value);

const listErrors = (cause: Cause.Cause<unknown>): Array<unknown> =>
  cause.reasons.flatMap((reason) => {
    if (Cause.isFailReason(reason)) return [reason.error];
    return Cause.isDieReason(reason) ? [reason.defect] : [];
  });

/** One `O_APPEND` write for each line, so lines of concurrent processes do not interleave. */
const appendLine = (logPath: string, line: string): void => {
  try {
    if ((statPath(logPath)?.size ?? 0) >= MAX_LOG_BYTES) renameSync(logPath, `${logPath}.1`);
  } catch {
    // Another process has rotated the file, or the directory is read-only.
    if (statPath(logPath) !== undefined) return;
  }
  try {
    mkdirSync(dirname(logPath), { recursive: true, mode: 0o700 });
    appendFileSync(logPath, `${line}\n`, { mode: 0o600 });
  } catch {
    // stdout and stderr belong to Pi, so this failure cannot be reported.
  }
};

/**
 * Replaces Effect's default logger. An entry is written if its level is `Warn` or higher, or if it has an error, as
 * from `Effect.ignore({ log: true })`. Callers must not put a prompt or a report in a message or an annotation.
 */
export const layer = (agentDir: string): Layer.Layer<never> =>
  Logger.layer([
    Logger.make(({ cause, date, fiber, logLevel, message }) => {
      const errors = listErrors(cause);
      if (errors.length === 0 && LogLevel.isLessThan(logLevel, "Warn")) return;
      const annotations = Object.entries(fiber.getRef(References.CurrentLogAnnotations));
      const fields = [
        ...Array.ensure(message).map(formatValue),
        ...errors.map((error) => formatError(error)),
        ...annotations.map(([name, value]) => `${name}=${formatValue(value)}`),
      ];
      const entry = truncateLine(redactSecrets(fields.join(" | ")), MAX_ENTRY_LENGTH);
      appendLine(getLogPath(agentDir), `${date.toISOString()} ${logLevel.toUpperCase()} pid=${process.pid} ${entry}`);
    }),
  ]);
