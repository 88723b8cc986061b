// Resolves a subagent's `ResultContract` from its role and the call.
import * as Array from "effect/Array";
import * as Result from "effect/Result";
import { truncateLine } from "../../shared/Text.ts";
import { QUESTION_TOOL, SHELL_TOOLS } from "../../shared/ToolNames.ts";
import { refuse, Refused } from "../Errors.ts";
import { parseOutputSchema } from "../results/OutputSchema.ts";
import { findHiddenShell, type ResultContract, type VerificationPlan } from "../results/ResultContract.ts";
import { isToolDenied, type Role } from "../roles/Role.ts";
import type { Settings } from "../config/Settings.ts";
import type { Parent } from "../Parent.ts";
import type { SpawnRequest } from "../SpawnRequest.ts";
import { checkParentAllows, type Toolset } from "./Toolset.ts";

interface ContractInputs {
  readonly role: Role;
  readonly settings: Settings;
  readonly parent: Parent;
  readonly request: Pick<SpawnRequest, "outputSchema" | "verifyCommand" | "purpose">;
}

const resolveVerification = (
  { role, settings, parent, request }: ContractInputs,
  roleTools: ReadonlyArray<string>,
): Result.Result<VerificationPlan | undefined, Refused> => {
  const commands = Array.dedupe([role.verifyCommand, request.verifyCommand].flatMap((text) => text?.trim() || []));
  if (!Array.isArrayNonEmpty(commands)) return Result.succeed(undefined);
  const source = role.verifyCommand === undefined ? "" : ` of the role "${role.name}"`;
  const subject = `verifyCommand "${truncateLine(commands[0], 100)}"${source}`;
  if (Result.isFailure(checkParentAllows(role.name, { writes: false, shell: true }, parent, settings))) {
    return refuse(
      `${subject} needs a shell, and the parent has none or is read-only.`,
      "Leave verifyCommand out, or ask the user to enable the shell in build mode.",
    );
  }
  const roleShell = SHELL_TOOLS.find((name) => roleTools.includes(name));
  const parentShell = SHELL_TOOLS.find((name) =>
    parent.tools.some((tool) => tool.name === name && tool.state !== "inactive"),
  );
  const shellTool = roleShell ?? parentShell ?? "bash";
  if (isToolDenied(role, shellTool) && commands.some((command) => command !== role.verifyCommand?.trim())) {
    return refuse(
      `verifyCommand needs ${shellTool}, which the role "${role.name}" denies.`,
      "Leave verifyCommand out, or use another role.",
    );
  }
  return Result.succeed({ commands, shellTool, isShellHidden: roleShell === undefined });
};

export const resolveContract = (
  inputs: ContractInputs,
  roleTools: ReadonlyArray<string>,
): Result.Result<ResultContract, Refused> =>
  Result.gen(function* () {
    const { role, request } = inputs;
    const outputSchema =
      request.outputSchema === undefined
        ? role.outputSchema
        : yield* Result.mapError(
            parseOutputSchema(request.outputSchema),
            ({ problem, fix }) => new Refused({ problem: `outputSchema ${problem}`, fix }),
          );
    // A role without tools may run on a model that accepts none.
    const hasTools = roleTools.length > 0 || role.tools.includes(QUESTION_TOOL);
    return {
      canAsk: hasTools && request.purpose?._tag !== "Search" && !isToolDenied(role, QUESTION_TOOL),
      outputSchema,
      verification: yield* resolveVerification(inputs, roleTools),
    };
  });

/** A subagent whose work is verified runs commands, so it gets the checks, sandbox and receipt of one with a shell. */
export const addHiddenShell = (toolset: Omit<Toolset, "notes">, contract: ResultContract): Omit<Toolset, "notes"> => {
  const shellTool = findHiddenShell(contract);
  return shellTool === undefined ? toolset : { ...toolset, tools: [...toolset.tools, shellTool], shell: true };
};
