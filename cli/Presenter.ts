// Output of the argument parser. The default presenter prints the whole help page to stdout after a usage error.
import type * as CliError from "effect/cli/CliError";
import * as CliOutput from "effect/cli/CliOutput";
import type { HelpDoc } from "effect/cli/HelpDoc";
import * as Console from "effect/Console";
import * as Effect from "effect/Effect";
import { truncateLine } from "../src/shared/Text.ts";

const MAX_VALUE_LENGTH = 60;

/** Shows a switch as `--json`, not as `--json [=boolean]`. */
const simplifySwitches = (helpDoc: HelpDoc): HelpDoc => ({
  ...helpDoc,
  flags: helpDoc.flags.map((flag) => (flag.defaultValue === false ? { ...flag, type: "boolean" } : flag)),
});

export const presenter: CliOutput.Presenter = {
  present: (event) => {
    switch (event._tag) {
      case "Help":
        return CliOutput.defaultPresenter.present({ ...event, helpDoc: simplifySwitches(event.helpDoc) });
      case "Version":
        return Console.log(event.version);
      case "InvalidInvocation":
        // The parser then fails with `ShowHelp`, which is reported like any other error.
        return Effect.void;
    }
  },
};

const quoteArgument = (argument: string): string => `"${truncateLine(argument, MAX_VALUE_LENGTH)}"`;

/** The parser lists only names within two edits of the input. */
const formatSuggestion = ([closestName]: ReadonlyArray<string>): string | undefined =>
  closestName === undefined ? undefined : `Did you mean "${closestName}"?`;

const describeError = (error: CliError.NonShowHelpErrors): ReadonlyArray<string | undefined> => {
  switch (error._tag) {
    case "UnknownSubcommand":
      return [
        `Unknown command ${quoteArgument(error.subcommand)}.`,
        /\s/.test(error.subcommand)
          ? 'To use it as a prompt, put "run" before it.'
          : formatSuggestion(error.suggestions),
      ];
    case "UnrecognizedOption":
      return [
        `Unknown option ${quoteArgument(error.option)}.`,
        formatSuggestion(error.suggestions),
        error.command?.length === 1 ? "Options follow the command." : 'To pass it as text, put "--" before it.',
      ];
    case "UnexpectedArgument":
      return [`Unexpected argument ${quoteArgument(error.arguments.join(" "))}.`, "Quote text that contains spaces."];
    case "InvalidValue":
      return [`${truncateLine(error.message, 300)}.`];
    default:
      return [`${error.message}.`];
  }
};

/** One line: the error, its fix, and the command that prints the help page. */
export const formatUsageError = (error: CliError.NonShowHelpErrors, commandPath: ReadonlyArray<string>): string =>
  [...describeError(error), `See "${commandPath.join(" ")} --help".`].filter((part) => part !== undefined).join(" ");
