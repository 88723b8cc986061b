import { describe, expect, it } from "vitest";
import type { Role } from "../../src/domain/roles/Role.ts";
import { describeRoles } from "../../src/domain/roles/RoleList.ts";

const makeRoles = (count: number, origin: Role["origin"]) =>
  Array.from({ length: count }, (_, n) => ({
    name: `${origin}-role-${n}`,
    origin,
    description: "Does a thing. ".repeat(40),
  }));

describe("the list of roles that the model sees", () => {
  it("has one printable line for each role", () => {
    const roles = [
      { name: "a", origin: "user", description: "First\nline\u001b[2J\u2028\u202eend" },
      { name: "b", origin: "user", description: "" },
    ] as const;
    expect(describeRoles(roles)).toBe("Subagent roles:\na: First line␛[2J \ufffdend\nb");
  });

  it.each([1, 11, 12, 40, 200, 5000])(
    "spends at most 600 tokens on %i custom roles, and accounts for each",
    (count) => {
      const text = describeRoles(makeRoles(count, "user"));
      expect(text.length - describeRoles([]).length).toBeLessThanOrEqual(2400);
      expect(text.match(/user-role-/g)!.length + Number(/and (\d+) more$/.exec(text)?.[1] ?? 0)).toBe(count);
    },
  );

  it("gives descriptions, then names, then a count, the project's first", () => {
    const lines = describeRoles([...makeRoles(200, "user"), ...makeRoles(2, "project")]).split("\n");
    expect(lines[1]).toMatch(/^project-role-0: Does a thing/);
    expect(lines[3]).toMatch(/^user-role-0: /);
    expect(lines.at(-1)).toMatch(/^Also: user-role-\d+, .*, and \d+ more$/);
  });
});
