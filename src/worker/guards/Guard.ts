import type {
  AgentSessionEvent,
  ToolCallEvent,
  ToolCallEventResult,
  ToolResultEvent,
  ToolResultEventResult,
} from "@earendil-works/pi-coding-agent";

/** Intercepts the tool calls and results of a subagent, after the handlers of every extension. */
export interface Guard {
  readonly startTurn?: () => void;
  readonly handleSessionEvent?: (event: AgentSessionEvent) => void;
  /** Awaited before the `tool_call` handlers of every extension. */
  readonly startCall?: () => Promise<void>;
  /** May block a call, or change its input in place. A rejection blocks it too. */
  readonly call?: (event: ToolCallEvent) => Promise<ToolCallEventResult | undefined>;
  /** May replace a result. It must not reject: Pi would pass the original result on. */
  readonly result?: (event: ToolResultEvent) => Promise<ToolResultEventResult | undefined>;
}
