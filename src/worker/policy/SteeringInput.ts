import type { AgentSession } from "@earendil-works/pi-coding-agent";

/** Applies the `input` handlers to a steering message, as Pi does to a prompt. Undefined if one consumed it. */
export const filterSteeringInput = async (session: AgentSession, text: string): Promise<string | undefined> => {
  const result = await session.extensionRunner.emitInput(text, undefined, "rpc", "steer");
  if (result.action === "handled") return undefined;
  return result.action === "transform" ? result.text : text;
};
