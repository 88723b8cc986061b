import * as Schema from "effect/Schema";
import { Claim } from "./Claim.ts";
import { SpawnRequest } from "./SpawnRequest.ts";

/** What a subagent was started with: `request.json` in its directory. */
export const StoredRequest = Schema.Struct({
  request: SpawnRequest,
  piSessionId: Schema.String,
  /** The tools that it got. They are only compared with those of a later plan, and never granted. */
  tools: Schema.Array(Schema.String),
  /** The paths of a `multi_task` task. */
  claim: Schema.optional(Claim),
});
export type StoredRequest = typeof StoredRequest.Type;
