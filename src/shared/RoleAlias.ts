import { isRecord } from "./BlankValues.ts";

/** Renames `role` to `agent` in a step. If both are set and differ, `role` stays, and is reported as an unknown field. */
export const renameRoleField = (step: unknown): unknown => {
  if (!isRecord(step) || !("role" in step)) return step;
  const { role, ...fields } = step;
  return fields["agent"] && fields["agent"] !== role ? step : { ...fields, agent: role };
};

/** Applies `renameRoleField` to a `subagent` call and to each of its steps. */
export const renameRoleFields = (call: unknown): unknown => {
  const renamed = renameRoleField(call);
  if (!isRecord(renamed)) return renamed;
  return Object.fromEntries(
    Object.entries(renamed).map(([key, value]) => [key, Array.isArray(value) ? value.map(renameRoleField) : value]),
  );
};
