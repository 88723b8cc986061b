import * as Context from "effect/Context";
import type * as Effect from "effect/Effect";
import type { Notice } from "../src/domain/Notice.ts";

/** Notices of finished background work, held until the front end finds the parent idle. */
export class Notifications extends Context.Service<
  Notifications,
  {
    /** Holds the notice that `awaitCompletion` returns, unless `id`, a turn key or a batchId, is withdrawn first. */
    readonly expectNotice: (id: string, awaitCompletion: Effect.Effect<Notice>) => Effect.Effect<void>;
    /** The parent has read the result, so its notice is not needed. */
    readonly withdrawNotice: (id: string) => Effect.Effect<void>;
    /** Waits until a notice is due. */
    readonly awaitNotice: Effect.Effect<void>;
    /** Waits until a notice is due or none is expected. */
    readonly awaitNoticeIfExpected: Effect.Effect<void>;
    /** Returns the notices that are due, each once, and marks their runs as read. */
    readonly takeNotices: Effect.Effect<ReadonlyArray<Notice>>;
  }
>()("ming/Notifications") {}
