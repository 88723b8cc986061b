import type { ParameterSchema } from "../shared/LooseArguments.ts";
import type { ToolName } from "../shared/ToolNames.ts";

/** A tool's definition without its handler, generated at build time. */
export interface Declaration {
  readonly name: ToolName;
  readonly label: string;
  readonly description: string;
  readonly parameters: ParameterSchema;
  readonly outputSchema: object;
  readonly annotations: { readonly readOnlyHint: boolean };
}

export interface Declarations {
  readonly tools: ReadonlyArray<Declaration>;
  /** The role list in the tool description when no custom role exists. */
  readonly builtInRoles: string;
}
