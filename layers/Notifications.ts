import * as Effect from "effect/Effect";
import * as FiberSet from "effect/FiberSet";
import * as Layer from "effect/Layer";
import * as Stream from "effect/Stream";
import * as SubscriptionRef from "effect/SubscriptionRef";
import { Notifications } from "../services/Notifications.ts";
import { formatTurnKey, type Notice } from "../src/domain/Notice.ts";
import { SubagentRegistry } from "./subagents/SubagentRegistry.ts";

interface NoticeState {
  /** The turns and batches that have not ended. */
  readonly expectedIds: ReadonlyArray<string>;
  /** In order of completion. */
  readonly dueNotices: ReadonlyArray<Notice>;
}

const getNoticeId = (notice: Notice): string => (notice._tag === "Subagent" ? formatTurnKey(notice) : notice.batchId);

const removeNotice = ({ expectedIds, dueNotices }: NoticeState, id: string): NoticeState => ({
  expectedIds: expectedIds.filter((expectedId) => expectedId !== id),
  dueNotices: dueNotices.filter((notice) => getNoticeId(notice) !== id),
});

const markDue = (state: NoticeState, id: string, notice: Notice): NoticeState =>
  state.expectedIds.includes(id) ? { ...removeNotice(state, id), dueNotices: [...state.dueNotices, notice] } : state;

export const layer: Layer.Layer<Notifications, never, SubagentRegistry> = Layer.effect(
  Notifications,
  Effect.gen(function* () {
    const registry = yield* SubagentRegistry;
    const fibers = yield* FiberSet.make();
    const state = yield* SubscriptionRef.make<NoticeState>({ expectedIds: [], dueNotices: [] });

    const awaitState = (predicate: (state: NoticeState) => boolean): Effect.Effect<void> =>
      SubscriptionRef.changes(state).pipe(Stream.takeUntil(predicate), Stream.runDrain);

    const expectNotice = Effect.fnUntraced(function* (id: string, awaitCompletion: Effect.Effect<Notice>) {
      yield* SubscriptionRef.update(state, (current) => ({ ...current, expectedIds: [...current.expectedIds, id] }));
      yield* awaitCompletion.pipe(
        Effect.flatMap((notice) => SubscriptionRef.update(state, (current) => markDue(current, id, notice))),
        FiberSet.run(fibers),
      );
    }, Effect.uninterruptible);

    const takeNotices = Effect.gen(function* () {
      const { dueNotices } = yield* SubscriptionRef.getAndUpdate(state, (current) => ({ ...current, dueNotices: [] }));
      for (const notice of dueNotices) {
        for (const { subagentId, turn } of notice._tag === "Subagent" ? [notice] : notice.tasks) {
          if (subagentId !== undefined && turn !== undefined) yield* registry.markRead(subagentId, turn);
        }
      }
      return dueNotices;
    });

    return Notifications.of({
      expectNotice,
      takeNotices,
      withdrawNotice: (id) => SubscriptionRef.update(state, (current) => removeNotice(current, id)),
      awaitNotice: awaitState(({ dueNotices }) => dueNotices.length > 0),
      awaitNoticeIfExpected: awaitState(
        ({ dueNotices, expectedIds }) => dueNotices.length > 0 || expectedIds.length === 0,
      ),
    });
  }),
);
