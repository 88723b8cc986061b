import type * as Ai from "@earendil-works/pi-ai/compat";
import type * as CodingAgent from "@earendil-works/pi-coding-agent";
import type * as Terminal from "@earendil-works/pi-tui";

// Only the two entries import Pi's packages, because Pi transpiles every file that does. They pass the modules on.
export type Pi = typeof CodingAgent;
export type PiAi = typeof Ai;
export type PiTui = typeof Terminal;
