import * as Effect from "effect/Effect";
import { expect } from "vitest";

type Turn = { checkCommand: (command: string) => Effect.Effect<string> };

export const expectDecisions = (turn: Turn, expected: { refused?: string[]; allowed?: string[] }) =>
  Effect.gen(function* () {
    for (const command of expected.refused ?? [])
      expect.soft(yield* turn.checkCommand(command), command).toMatch(/not run/);
    for (const command of expected.allowed ?? [])
      expect.soft(yield* turn.checkCommand(command), command).toBe("allowed");
  });
