import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { BadFile } from "../src/domain/Errors.ts";
import type { PiTrust } from "../src/domain/Parent.ts";
import type { Answer, Dialog } from "../src/domain/WorkerProtocol.ts";

export type Ask = (dialog: Dialog) => Effect.Effect<Answer>;

export interface TrustDecision {
  readonly trusted: boolean;
  /** Lists the paths that were not loaded, and how to load them. Absent if the project has no roles or configuration. */
  readonly note?: string | undefined;
}

/** Decides whether the project's own roles and configuration load. Only a person's decision counts. */
export class Trust extends Context.Service<
  Trust,
  {
    /**
     * If the project is undecided and has files to load, calls `ask` once and saves the answer. If the trust file is
     * invalid, that call fails and leaves the file unchanged; the answer still applies to later calls.
     */
    readonly decideTrust: (piTrust: PiTrust, ask?: Ask) => Effect.Effect<TrustDecision, BadFile>;
  }
>()("ming/Trust") {}
