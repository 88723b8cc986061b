import * as Layer from "effect/Layer";
import { Board } from "../services/Board.ts";
import { SubagentRegistry } from "./subagents/SubagentRegistry.ts";

export const layer: Layer.Layer<Board, never, SubagentRegistry> = Layer.effect(
  Board,
  SubagentRegistry.useSync(({ subagents, subscribeToRuns, removeSubagent }) =>
    Board.of({
      get: (subagentId) => subagents.get(subagentId)?.getState().run,
      all: () => subagents.values().map((subagent) => subagent.getState().run),
      subscribe: subscribeToRuns,
      remove: removeSubagent,
    }),
  ),
);
