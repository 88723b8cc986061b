import * as Context from "effect/Context";
import type { Canceller } from "../src/domain/Run.ts";

/** To whom the current fiber's cancellations are attributed. A front end provides it around the user's own actions. */
export const CancelSource = Context.Reference<Canceller>("ming/CancelSource", { defaultValue: () => "parent" });
