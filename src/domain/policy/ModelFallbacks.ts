import * as Array from "effect/Array";
import * as Result from "effect/Result";
import { truncateLine } from "../../shared/Text.ts";
import type { Settings } from "../config/Settings.ts";
import type { Refused } from "../Errors.ts";
import type { Parent } from "../Parent.ts";
import { parseModelList, type Role } from "../roles/Role.ts";
import type { SpawnRequest } from "../SpawnRequest.ts";
import { findScopeError, selectScopedModel } from "./ModelScope.ts";
import { CALL_SOURCE, formatModelName, type ModelReference, type ModelSelection, selectModel } from "./Models.ts";

export interface ModelChain extends ModelSelection {
  /** The available fallbacks, in order. None is the selected model. */
  readonly fallbacks: ReadonlyArray<ModelSelection>;
}

interface ChainInputs {
  readonly role: Role;
  readonly settings: Settings;
  readonly parent: Parent;
  readonly request: Pick<SpawnRequest, "model">;
}

const splitReference = (reference: ModelReference): Array<ModelReference> =>
  parseModelList(reference.name).map((name) => ({ ...reference, name }));

const listFallbackReferences = ({ role, settings }: ChainInputs): Array<ModelReference> => {
  const source = role.fallbackModels ? `the role "${role.name}"` : "subagents.fallbackModels";
  return parseModelList(role.fallbackModels ?? settings.fallbackModels).map((name) => ({
    name,
    source,
    lenient: false,
  }));
};

/**
 * Selects the first available model of `requested` and the listed fallbacks; the rest become its fallbacks. If none is
 * available, the outcome is that of the first alone. An undefined `requested` is the parent's model.
 */
export const selectModelChain = (
  requested: ModelReference | undefined,
  inputs: ChainInputs,
): Result.Result<ModelChain, Refused> => {
  const { parent, request } = inputs;
  const [primary = requested, ...alternatives] = requested ? splitReference(requested) : [];
  /** The scope limits only what the call chooses. */
  const selectReferencedModel = (reference: ModelReference | undefined): Result.Result<ModelSelection, Refused> =>
    reference?.source === CALL_SOURCE ? selectScopedModel(reference, parent) : selectModel(reference, parent);
  const primaryResult = selectReferencedModel(primary);
  // The caller can correct its own mistake at once, which is better than another model than it asked for.
  if (request.model && alternatives.length === 0 && Result.isFailure(primaryResult))
    return Result.fail(primaryResult.failure);
  const scopeError = request.model ? findScopeError([primary, ...alternatives], parent) : undefined;
  if (scopeError) return Result.fail(scopeError);
  // In a list, an alias that matches nothing is skipped. It does not mean the parent's model.
  const outcomes = [primary, ...alternatives, ...listFallbackReferences(inputs)].map((reference) => ({
    reference,
    result: selectReferencedModel(reference && { ...reference, lenient: false }),
  }));
  const [first, ...rest] = Array.dedupeWith(
    Array.getSuccesses(outcomes.map(({ result }) => result)),
    (a, b) => formatModelName(a.model) === formatModelName(b.model),
  );
  if (first === undefined) return Result.map(primaryResult, (selection) => ({ ...selection, fallbacks: [] }));

  const skippedNotes = outcomes.flatMap(({ reference, result }) =>
    reference && Result.isFailure(result)
      ? [
          `The model "${truncateLine(reference.name, 100)}", which ${reference.source} names, is unknown or has no login.`,
        ]
      : [],
  );
  const isPrimaryAvailable = outcomes[0]?.result._tag === "Success";
  const selectionNote = isPrimaryAvailable
    ? Result.getOrUndefined(primaryResult)?.note
    : `${formatModelName(first.model)} was used instead.`;
  const note = [...skippedNotes, selectionNote ?? []].flat().join(" ");
  return Result.succeed({ ...first, note: note === "" ? undefined : note, fallbacks: rest });
};
