// Finds the model that a name means, in the order of Pi's `--model`. Where Pi reports an ambiguity, the parent's provider wins.
import * as Predicate from "effect/Predicate";
import type { ModelInfo } from "../Parent.ts";

/** Copilot appends the vendor to a display name, as in `GPT-5 (copilot)`. */
const VENDOR_SUFFIX = / \([\w-]+\)$/;

const getDisplayName = ({ definition }: ModelInfo): string =>
  Predicate.hasProperty(definition, "name") && typeof definition.name === "string" ? definition.name.toLowerCase() : "";

/** Pi's catalog gives a lower rank to the models that a partial name should prefer. */
const getRank = ({ definition }: ModelInfo): number =>
  Predicate.hasProperty(definition, "rank") && typeof definition.rank === "number" ? definition.rank : 0;

/** An id without a date is a provider's alias for its latest snapshot. Otherwise a higher version is newer. */
const comparePreference = (a: ModelInfo, b: ModelInfo): number =>
  getRank(a) - getRank(b) ||
  Number(/\d{8}/.test(a.id)) - Number(/\d{8}/.test(b.id)) ||
  b.id.localeCompare(a.id, "en", { numeric: true });

const findById = (query: string, models: ReadonlyArray<ModelInfo>): ModelInfo | undefined =>
  models.find(({ id }) => id.toLowerCase() === query);

const findByPartialName = (query: string, models: ReadonlyArray<ModelInfo>): ModelInfo | undefined => {
  const matches = models
    .filter(
      (model) => query !== "" && (model.id.toLowerCase().includes(query) || getDisplayName(model).includes(query)),
    )
    .sort(comparePreference);
  return matches.find((model) => query.includes(" ") && getDisplayName(model) === query) ?? matches[0];
};

export const findModel = (
  name: string,
  models: ReadonlyArray<ModelInfo>,
  parentProvider: string | undefined,
): ModelInfo | undefined => {
  const query = name.toLowerCase();
  const filterByProvider = (provider: string | undefined): Array<ModelInfo> =>
    models.filter((model) => model.provider.toLowerCase() === provider?.toLowerCase());
  const [, prefix, unprefixedQuery = ""] = /^([^/]+)\/(.*)$/s.exec(query) ?? [];
  const [prefixModels, parentModels] = [filterByProvider(prefix), filterByProvider(parentProvider)];
  return (
    findById(unprefixedQuery, prefixModels) ??
    findById(query, prefixModels) ??
    findByPartialName(unprefixedQuery, prefixModels) ??
    findById(query, parentModels) ??
    findById(query, models) ??
    findByPartialName(query, parentModels) ??
    findByPartialName(query, models) ??
    (VENDOR_SUFFIX.test(name) ? findModel(name.replace(VENDOR_SUFFIX, ""), models, parentProvider) : undefined)
  );
};
