export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const isBlank = (value: unknown): boolean => {
  if (Array.isArray(value)) return value.every(isBlank);
  if (isRecord(value)) return Object.values(value).every(isBlank);
  return typeof value === "string" ? value.trim() === "" : value === false || value === null || value === undefined;
};

/** The required fields of a task or a step. */
export const TASK_FIELDS = ["id", "agent", "task", "paths"];

/**
 * Some models fill every optional parameter with `""`, `[]`, `false` or null. Removes those values, except under
 * `requiredKeys`, where a blank value gets a specific error later.
 */
export const removeBlankValues = (value: unknown, requiredKeys: ReadonlyArray<string> = []): unknown => {
  if (Array.isArray(value)) return value.map((item) => removeBlankValues(item, TASK_FIELDS));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, field]) => requiredKeys.includes(key) || !isBlank(field))
      .map(([key, field]) => [key, removeBlankValues(field)]),
  );
};
