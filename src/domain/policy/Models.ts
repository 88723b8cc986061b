import * as Result from "effect/Result";
import { refuse, type Refused } from "../Errors.ts";
import { findClosestMatches } from "../../shared/ClosestMatches.ts";
import type { ModelInfo, Parent } from "../Parent.ts";
import { parseThinkingSuffix, type ThinkingLevel } from "../roles/Role.ts";
import { truncateLine } from "../../shared/Text.ts";
import { findModel } from "./ModelSearch.ts";

/** A model name from a call, the configuration or a role. */
export interface ModelReference {
  readonly name: string;
  /** Where the name comes from, for messages. */
  readonly source: string;
  /** Whether an alias that matches nothing means the parent's model, as it does in a role written for another tool. */
  readonly lenient: boolean;
}

/** The `source` of a model that a tool call, an event or a command names. */
export const CALL_SOURCE = "the call";

export interface ModelSelection {
  readonly model: ModelInfo;
  /** From a `:level` suffix. */
  readonly thinking?: ThinkingLevel | undefined;
  readonly note?: string | undefined;
}

export const formatModelName = (model: ModelInfo): string => `${model.provider}/${model.id}`;

const selectParentModel = (parent: Parent, note?: string): Result.Result<ModelSelection, Refused> =>
  parent.model
    ? Result.succeed({ model: parent.model, note })
    : refuse(
        "There is no model to run the subagent on.",
        "Start pi, sign in with /login or set a provider's API key, and pick a model with /model.",
      );

/** An unavailable model is an error, unless `reference` is a lenient alias. */
export const selectModel = (
  reference: ModelReference | undefined,
  parent: Parent,
): Result.Result<ModelSelection, Refused> => {
  if (reference === undefined || reference.name.toLowerCase() === "inherit") return selectParentModel(parent);
  const { name, source, lenient } = reference;
  const displayName = truncateLine(name, 100);
  const models = parent.models();

  // A model id can itself end in what looks like a thinking suffix, so the full name is tried first.
  const candidates: ReadonlyArray<ReturnType<typeof parseThinkingSuffix>> = [{ name }, parseThinkingSuffix(name)];
  for (const { name: candidateName, thinking } of candidates) {
    const model = findModel(candidateName, models, parent.model?.provider);
    if (model === undefined) continue;
    const isPartialMatch = (!lenient || name.includes("/")) && !name.toLowerCase().includes(model.id.toLowerCase());
    const note = isPartialMatch ? `The model "${displayName}" was taken to mean ${formatModelName(model)}.` : undefined;
    return Result.succeed({ model, thinking, note });
  }

  if (lenient && !name.includes("/")) {
    const note = `No available model matches "${displayName}", which ${source} names, so the parent's model was used.`;
    return selectParentModel(parent, note);
  }
  const suggestions = findClosestMatches(name.slice(name.indexOf("/") + 1), models.map(formatModelName), 5);
  return refuse(
    `The model "${displayName}", which ${source} names, is unknown or has no login.`,
    suggestions.length > 0
      ? `Sign in to its provider, or use one of: ${suggestions.join(", ")}.`
      : "Sign in with /login in pi.",
  );
};
