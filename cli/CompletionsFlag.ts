// `--completions`, with file name completion. The built-in flag has that only for `Path` parameters, whose values the
// parser makes absolute, which is wrong for `-`, for `~` and for paths relative to `--cwd`.
import * as Completions from "effect/cli/Completions";
import * as Flag from "effect/cli/Flag";
import * as GlobalFlag from "effect/cli/GlobalFlag";
import * as Console from "effect/Console";
import * as Effect from "effect/Effect";
import * as Option from "effect/Option";

const PATH_PARAMETERS = new Set(["FILE", "file", "findings", "cwd", "project"]);

const markPathParameter = <P extends { readonly name: string }>(parameter: P): P =>
  PATH_PARAMETERS.has(parameter.name) ? { ...parameter, type: { _tag: "Path", pathType: "either" } } : parameter;

const markPathParameters = (command: Completions.CommandDescriptor): Completions.CommandDescriptor => ({
  ...command,
  flags: command.flags.map(markPathParameter),
  arguments: command.arguments.map(markPathParameter),
  subcommands: command.subcommands.map(markPathParameters),
});

export const completionsFlag = GlobalFlag.Action({
  flag: Flag.Literals("completions", ["bash", "zsh", "fish", "powershell"]).pipe(
    Flag.withMetavar("SHELL"),
    Flag.withDescription("Print a shell completion script"),
    Flag.optional,
  ),
  run: (shell, { command, builtIns }) => {
    if (Option.isNone(shell)) return Effect.void;
    const descriptor = markPathParameters(Completions.fromCommand(command, { builtIns }));
    return Console.log(Completions.generate(command.name, shell.value, descriptor));
  },
});
