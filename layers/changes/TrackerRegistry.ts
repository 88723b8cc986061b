// The trackers of this process. A call competes for attribution in every checkout that it can reach.
import * as Effect from "effect/Effect";
import * as RcMap from "effect/RcMap";
import type * as Scope from "effect/Scope";
import { Checkpoints } from "../../services/Checkpoints.ts";
import type { CallWindow } from "../../src/domain/changes/Attribution.ts";
import { isInside } from "../../src/shared/Paths.ts";
import {
  type ChangeListener,
  type CheckoutTracker,
  getWallTime,
  makeCheckoutTracker,
  type TrackedCall,
} from "./CheckoutTracker.ts";

export interface CallRequest extends Pick<CallWindow, "author" | "paths" | "mayCause"> {
  /** The checkouts that a command runs in. */
  readonly roots: ReadonlyArray<string>;
  /** Receives the changes that the trackers of `roots` find. */
  readonly listener?: ChangeListener | undefined;
}

export interface TrackerRegistry {
  readonly acquireTracker: (root: string) => Effect.Effect<CheckoutTracker, never, Scope.Scope>;
  /** Returns the function that ends the call. */
  readonly beginCall: (request: CallRequest) => () => void;
}

interface OpenCall {
  readonly request: CallRequest;
  readonly startedAt: number;
  readonly registrations: Map<CheckoutTracker, TrackedCall>;
}

/** Lets a first checkpoint finish after a short turn, and serves the turns that follow. */
const TRACKER_IDLE_TIMEOUT = "30 seconds";

const registerCall = (tracker: CheckoutTracker, { request, startedAt, registrations }: OpenCall): void => {
  const { author, paths, mayCause, roots } = request;
  const isReachable = roots.some((root) => isInside(root, tracker.root) || isInside(tracker.root, root));
  if (paths === undefined && !isReachable) return;
  const listener = roots.includes(tracker.root) ? request.listener : undefined;
  const call = { author, paths, mayCause, startedAt, endedAt: Infinity, listener };
  registrations.set(tracker, call);
  tracker.addCall(call);
};

export const makeTrackerRegistry: Effect.Effect<TrackerRegistry, never, Checkpoints | Scope.Scope> = Effect.gen(
  function* () {
    const checkpoints = yield* Checkpoints;
    const liveTrackers = new Set<CheckoutTracker>();
    const openCalls = new Set<OpenCall>();

    const trackers = yield* RcMap.make({
      idleTimeToLive: TRACKER_IDLE_TIMEOUT,
      lookup: Effect.fnUntraced(function* (root: string) {
        const tracker = yield* makeCheckoutTracker(root, yield* checkpoints.openStore(root));
        liveTrackers.add(tracker);
        yield* Effect.addFinalizer(() => Effect.sync(() => liveTrackers.delete(tracker)));
        for (const call of openCalls) registerCall(tracker, call);
        return tracker;
      }),
    });

    const beginCall = (request: CallRequest): (() => void) => {
      const call: OpenCall = { request, startedAt: getWallTime(), registrations: new Map() };
      openCalls.add(call);
      for (const tracker of liveTrackers) registerCall(tracker, call);
      return () => {
        if (!openCalls.delete(call)) return;
        for (const [tracker, registration] of call.registrations) {
          registration.endedAt = getWallTime();
          // A subagent's write has been observed by the time that it ends.
          if (registration.paths && registration.listener) tracker.removeCall(registration);
        }
      };
    };

    return { acquireTracker: (root) => RcMap.get(trackers, root), beginCall };
  },
);
