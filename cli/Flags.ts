// Flag constructors, and the flags and arguments that several commands share.
import * as Argument from "effect/cli/Argument";
import * as Flag from "effect/cli/Flag";
import * as Option from "effect/Option";
import { ThinkingLevel } from "../src/domain/roles/Role.ts";

/** With an optional value, the parser does not consume a following `yes` or `1`, which may be the prompt. */
export const makeSwitch = (name: string, description: string): Flag.Flag<boolean> =>
  Flag.Boolean(name).pipe(
    Flag.withOptionalValue("true"),
    Flag.withoutNegation,
    Flag.withDescription(description),
    Flag.withDefault(false),
  );

interface TextFlagOptions {
  readonly metavar: string;
  readonly description: string;
}

export const makeTextFlag = (name: string, { metavar, description }: TextFlagOptions): Flag.Flag<string> =>
  Flag.String(name).pipe(
    Flag.withMetavar(metavar),
    Flag.withDescription(description),
    Flag.filter(
      (value) => value.trim() !== "",
      () => `a non-blank ${metavar}`,
    ),
  );

export const makeOptionalTextFlag = (name: string, options: TextFlagOptions): Flag.Flag<string | undefined> =>
  Flag.withDefault(makeTextFlag(name, options), undefined);

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A number without a unit is minutes, as in the configuration file. */
const parseDurationMs = (input: string): Option.Option<number> => {
  const [, amount, unit = "m"] = /^(\d*\.?\d+) ?(ms|s|m|h|d)?$/.exec(input.trim().toLowerCase()) ?? [];
  return Option.liftPredicate(Number(amount) * (UNIT_MS[unit] ?? NaN), Number.isFinite);
};

interface DurationFlagOptions {
  readonly description: string;
  /** Shown in the help page and in the error for an invalid value. */
  readonly expected: string;
  readonly isAllowed?: (durationMs: number) => boolean;
}

/** Parses to milliseconds. */
export const makeDurationFlag = (
  name: string,
  { description, expected, isAllowed = () => true }: DurationFlagOptions,
): Flag.Flag<number | undefined> =>
  makeTextFlag(name, { metavar: "TIME", description: `${description}: ${expected}` }).pipe(
    Flag.filterMap(
      (input) => Option.filter(parseDurationMs(input), isAllowed),
      () => expected,
    ),
    Flag.withDefault(undefined),
  );

export const makeCountFlag = (name: string, description: string): Flag.Flag<number | undefined> =>
  Flag.Int(name).pipe(
    Flag.withMetavar("N"),
    Flag.withDescription(description),
    Flag.filter(
      (count) => count > 0,
      () => "a whole number above 0",
    ),
    Flag.withDefault(undefined),
  );

export const makeOptionalArgument = (name: string, description: string): Argument.Argument<string | undefined> =>
  Argument.String(name).pipe(Argument.withDescription(description), Argument.withDefault(undefined));

export const idArgument = Argument.String("ID").pipe(Argument.withDescription("A subagent's id, or a unique prefix"));

export const targetArgument = Argument.withDescription(idArgument, "A subagent's or a batch's id, or a unique prefix");

export const jsonFlag = makeSwitch("json", "Print the result as JSON");

export const modelFlag = makeOptionalTextFlag("model", {
  metavar: "MODEL",
  description: "provider/id; by default the role's model, or else Pi's",
});

export const thinkingFlag = Flag.Literals("thinking", ThinkingLevel.literals).pipe(
  Flag.withMetavar("LEVEL"),
  Flag.withDescription("The thinking level"),
  Flag.withDefault(undefined),
);

/** For commands that operate on a project. */
export const projectFlags = {
  cwd: makeOptionalTextFlag("cwd", { metavar: "DIR", description: "The project directory" }),
  approve: makeSwitch("approve", "Trust the project's roles, configuration and extensions for this command"),
  json: jsonFlag,
};
