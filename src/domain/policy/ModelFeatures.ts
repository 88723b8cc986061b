// What a model can change in mid-conversation without invalidating the provider's prompt cache.
import { isRecord } from "../../shared/BlankValues.ts";

/** `definition` is Pi's `Model` object. */
const hasCompatFlag = (definition: unknown, flag: string): boolean =>
  isRecord(definition) && isRecord(definition.compat) && definition.compat[flag] === true;

/** The flag's name depends on the API. */
const TOOL_ADDITION_FLAGS = ["supportsMidConvoToolChanges", "supportsMidConvoToolAdditions", "supportsAdditionalTools"];

export const canAddToolsMidConversation = (definition: unknown): boolean =>
  hasCompatFlag(definition, "supportsMidConvoSystemMessages") &&
  TOOL_ADDITION_FLAGS.some((flag) => hasCompatFlag(definition, flag));

export const canChangeThinkingMidConversation = (definition: unknown): boolean =>
  hasCompatFlag(definition, "supportsMidConvoEffort");
