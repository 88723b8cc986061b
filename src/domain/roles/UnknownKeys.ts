// Front-matter keys that are not role fields, but may be misspellings of one.
import { computeEditDistance } from "../../shared/ClosestMatches.ts";
import { DISABLE_KEYS, foldName, OPENCODE_MODE_KEY } from "./Dialects.ts";
import { FIELD_NAMES } from "./RoleFields.ts";

/** These fields only restrict, so a misspelling of one is applied as that field. */
const APPLIED_WHEN_MISSPELLED = ["disallowedTools", "readonly", "permissionMode", "permission", "writeScope"];
/** Common in front matter, and one edit away from `gate`. */
const METADATA_KEYS = ["date"];
/** A shorter key may differ by one edit or a transposition, and a longer one by two edits. */
const LONG_KEY_LENGTH = 8;

const sortLetters = (text: string): string => text.split("").sort().join("");

const measureMisspelling = (key: string, spelling: string): number => {
  if (Math.abs(key.length - spelling.length) > 2) return Infinity;
  const distance = computeEditDistance(key, spelling);
  const maxDistance = spelling.length >= LONG_KEY_LENGTH || sortLetters(key) === sortLetters(spelling) ? 2 : 1;
  return distance <= maxDistance ? distance : Infinity;
};

/** The field that the unknown `key` most likely misspells. */
export const findMisspelledField = (key: string): string | undefined => {
  const foldedKey = foldName(key);
  if ([OPENCODE_MODE_KEY, ...DISABLE_KEYS, ...METADATA_KEYS].includes(foldedKey) || FIELD_NAMES.has(foldedKey))
    return undefined;
  return Array.from(FIELD_NAMES, ([spelling, field]) => ({ field, distance: measureMisspelling(foldedKey, spelling) }))
    .filter(({ distance }) => distance < Infinity)
    .sort((a, b) => a.distance - b.distance)[0]?.field;
};

/** The field that `key` sets in a Markdown file. Undefined if the key is ignored. */
export const findAppliedField = (key: string): string | undefined => {
  const field = FIELD_NAMES.get(foldName(key));
  if (field !== undefined) return field;
  const misspelledField = findMisspelledField(key);
  return APPLIED_WHEN_MISSPELLED.find((name) => name === misspelledField);
};
