// Keeps the model that a call chooses within the models that the user has scoped Pi to.
import * as Result from "effect/Result";
import { formatList, truncateLine } from "../../shared/Text.ts";
import { refuse, type Refused } from "../Errors.ts";
import type { Parent } from "../Parent.ts";
import { formatModelName, type ModelReference, type ModelSelection, selectModel } from "./Models.ts";

const MAX_LISTED_MODELS = 12;

/** An alias selects among the scoped models. A full id outside the scope never falls back to a similar id inside it. */
export const selectScopedModel = (
  reference: ModelReference,
  parent: Parent,
): Result.Result<ModelSelection, Refused> => {
  const { scopedModels = [] } = parent;
  const unscoped = selectModel(reference, parent);
  if (scopedModels.length === 0 || reference.name.toLowerCase() === "inherit") return unscoped;

  const models = parent.models().filter((model) => scopedModels.includes(formatModelName(model)));
  const scoped = selectModel(reference, { ...parent, models: () => models });
  const isExactMatch = ({ model }: ModelSelection): boolean =>
    reference.name.toLowerCase().includes(model.id.toLowerCase());
  const namesOtherModel =
    Result.isSuccess(unscoped) &&
    Result.isSuccess(scoped) &&
    isExactMatch(unscoped.success) &&
    (!isExactMatch(scoped.success) ||
      reference.name.toLowerCase().startsWith(`${unscoped.success.model.provider.toLowerCase()}/`)) &&
    formatModelName(unscoped.success.model) !== formatModelName(scoped.success.model);
  return Result.isSuccess(scoped) && !namesOtherModel
    ? scoped
    : refuse(
        `The model "${truncateLine(reference.name, 100)}" is not among the models that the user has scoped Pi to.`,
        `Leave model out, or use one of: ${formatList(scopedModels, MAX_LISTED_MODELS)}.`,
      );
};

/** The refusal for the first of `references` that is available but outside the scope. */
export const findScopeError = (
  references: ReadonlyArray<ModelReference | undefined>,
  parent: Parent,
): Refused | undefined =>
  references
    .filter((reference) => reference !== undefined)
    .filter((reference) => Result.isSuccess(selectModel(reference, parent)))
    .map((reference) => selectScopedModel(reference, parent))
    .find(Result.isFailure)?.failure;
