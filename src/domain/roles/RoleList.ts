import type { Role } from "./Role.ts";
import { truncateLine } from "../../shared/Text.ts";

/** The characters that custom roles may add: 600 tokens. */
const MAX_LIST_LENGTH = 2400;
const MAX_DESCRIPTION_LENGTH = 200;
/** Reserved for the "Also:" label and the final count. */
const RESERVED_LENGTH = 60;

type RoleSummary = Pick<Role, "name" | "description" | "origin">;

const formatRole = ({ name, description }: RoleSummary): string =>
  description === "" ? name : `${name}: ${truncateLine(description, MAX_DESCRIPTION_LENGTH)}`;

const describeCustomRoles = (roles: ReadonlyArray<RoleSummary>): Array<string> => {
  const lines: Array<string> = [];
  let remainingLength = MAX_LIST_LENGTH - RESERVED_LENGTH;
  let remainingNamesLength = roles.reduce((sum, { name }) => sum + name.length + 2, 0);
  for (const role of roles) {
    const text = formatRole(role);
    remainingNamesLength -= role.name.length + 2;
    // Up to half of the budget is kept for names, since the model cannot call a role that is not listed.
    if (text.length + 1 + Math.min(remainingNamesLength, MAX_LIST_LENGTH / 2) > remainingLength) break;
    lines.push(text);
    remainingLength -= text.length + 1;
  }
  const names: Array<string> = [];
  for (const { name } of roles.slice(lines.length)) {
    remainingLength -= name.length + 2;
    if (remainingLength < 0) break;
    names.push(name);
  }
  const omittedCount = roles.length - lines.length - names.length;
  if (omittedCount > 0) names.push(`and ${omittedCount} more`);
  return names.length > 0 ? [...lines, `Also: ${names.join(", ")}`] : lines;
};

/** What the delegating model is told about the roles. The project's come before the user's when the budget is exceeded. */
export const describeRoles = (roles: ReadonlyArray<RoleSummary>): string => {
  const filterByOrigin = (origin: Role["origin"]): Array<RoleSummary> => roles.filter((role) => role.origin === origin);
  const custom = describeCustomRoles([
    ...filterByOrigin("project"),
    ...filterByOrigin("user"),
    ...filterByOrigin("package"),
  ]);
  return ["Subagent roles:", ...filterByOrigin("built-in").map(formatRole), ...custom].join("\n");
};
