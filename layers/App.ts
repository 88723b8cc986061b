// The only wiring. A layer is built after, and closed before, the layers that are provided to it.
import * as NodeChildProcessSpawner from "@effect/platform-node/NodeChildProcessSpawner";
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem";
import * as NodePath from "@effect/platform-node/NodePath";
import * as Effect from "effect/Effect";
import type { FileSystem } from "effect/FileSystem";
import * as Layer from "effect/Layer";
import type { Path } from "effect/Path";
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner";
import type { Batches } from "../services/Batches.ts";
import type { BatchStore } from "../services/BatchStore.ts";
import type { Board } from "../services/Board.ts";
import type { Capabilities } from "../services/Capabilities.ts";
import type { Changes } from "../services/Changes.ts";
import type { Checkpoints } from "../services/Checkpoints.ts";
import type { Config } from "../services/Config.ts";
import type { Git } from "../services/Git.ts";
import type { Notifications } from "../services/Notifications.ts";
import type { ParentSession } from "../services/ParentSession.ts";
import type { PathClaims } from "../services/PathClaims.ts";
import type { RemoteControl } from "../services/RemoteControl.ts";
import type { Retention } from "../services/Retention.ts";
import type { Roles } from "../services/Roles.ts";
import type { RunLookup } from "../services/RunLookup.ts";
import type { RunStore } from "../services/RunStore.ts";
import { RuntimePaths } from "../services/RuntimePaths.ts";
import type { Slots } from "../services/Slots.ts";
import type { SpawnPlanner } from "../services/SpawnPlanner.ts";
import type { Subagents } from "../services/Subagents.ts";
import type { Trust } from "../services/Trust.ts";
import type { UserCallbacks, UserInterface } from "../services/UserInterface.ts";
import type { WorkerPool } from "../services/WorkerPool.ts";
import type { WorkerSpawner } from "../services/WorkerSpawner.ts";
import type { Worktrees } from "../services/Worktrees.ts";
import type { WorktreeWork } from "../services/WorktreeWork.ts";
import type { Refused } from "../src/domain/Errors.ts";
import * as FileLogger from "../src/platform/FileLogger.ts";
import * as PiLocator from "../src/platform/PiLocator.ts";
import { layer as batchesLayer } from "./Batches.ts";
import { layer as batchStoreLayer } from "./BatchStore.ts";
import { layer as boardLayer } from "./Board.ts";
import { layer as budgetLayer } from "./Budget.ts";
import { layer as capabilitiesLayer } from "./Capabilities.ts";
import { layer as changesLayer } from "./Changes.ts";
import { layer as checkpointsLayer } from "./Checkpoints.ts";
import { layer as configLayer } from "./Config.ts";
import { layer as controlServerLayer } from "./control/ControlServer.ts";
import { layer as progressWriterLayer } from "./control/ProgressWriter.ts";
import { layer as gitLayer } from "./Git.ts";
import { layer as notificationsLayer } from "./Notifications.ts";
import { layer as headlessParentLayer } from "./ParentSession.ts";
import { layer as pathClaimsLayer } from "./PathClaims.ts";
import { layer as rateLimitsLayer } from "./RateLimits.ts";
import { layer as remoteControlLayer } from "./RemoteControl.ts";
import { layer as retentionLayer } from "./Retention.ts";
import { layer as rolesLayer } from "./Roles.ts";
import { layer as runLookupLayer } from "./RunLookup.ts";
import { layer as runStoreLayer } from "./RunStore.ts";
import { layer as slotsLayer } from "./Slots.ts";
import { layer as spawnPlannerLayer } from "./SpawnPlanner.ts";
import { layer as subagentsLayer } from "./Subagents.ts";
import { layer as continuationsLayer } from "./subagents/Continuations.ts";
import { layer as subagentRegistryLayer } from "./subagents/SubagentRegistry.ts";
import { layer as trustLayer } from "./Trust.ts";
import { makeLayer as makeUserInterfaceLayer } from "./UserInterface.ts";
import { layer as workerPoolLayer } from "./WorkerPool.ts";
import { layer as workerSpawnerLayer } from "./WorkerSpawner.ts";
import { layer as worktreesLayer } from "./Worktrees.ts";
import { layer as worktreeWorkLayer } from "./WorktreeWork.ts";

export type PlatformServices = ChildProcessSpawner | FileSystem | Git | Path;
export type StoreServices =
  | PlatformServices
  | Changes
  | Checkpoints
  | PathClaims
  | BatchStore
  | Config
  | RemoteControl
  | Retention
  | RunStore
  | Worktrees
  | WorktreeWork;
export type RulesServices = PlatformServices | Config | Roles | Trust;

export type Services =
  | StoreServices
  | RulesServices
  | Batches
  | Board
  | Capabilities
  | Notifications
  | ParentSession
  | RunLookup
  | Slots
  | SpawnPlanner
  | Subagents
  | UserInterface
  | WorkerPool;

const loggerLayer = Layer.unwrap(RuntimePaths.useSync(({ agentDir }) => FileLogger.layer(agentDir)));

const platformLayer: Layer.Layer<PlatformServices, never, RuntimePaths> = gitLayer.pipe(
  Layer.provideMerge(NodeChildProcessSpawner.layer),
  Layer.provideMerge(loggerLayer),
  Layer.provideMerge(Layer.mergeAll(NodeFileSystem.layer, NodePath.layer)),
);

/** Stored runs, their changes and their pruning, without any worker. */
export const storeLayer: Layer.Layer<StoreServices, never, RuntimePaths> = Layer.merge(
  retentionLayer,
  remoteControlLayer,
).pipe(
  Layer.provideMerge(Layer.mergeAll(batchStoreLayer, changesLayer, worktreeWorkLayer)),
  Layer.provideMerge(worktreesLayer),
  Layer.provideMerge(Layer.mergeAll(checkpointsLayer, configLayer, pathClaimsLayer, runStoreLayer)),
  Layer.provideMerge(platformLayer),
);

/** Trust, configuration and roles, without any worker. */
export const rulesLayer: Layer.Layer<RulesServices, never, RuntimePaths> = trustLayer.pipe(
  Layer.provideMerge(Layer.mergeAll(configLayer, rolesLayer)),
  Layer.provideMerge(platformLayer),
);

/** The whole program, attached to `frontEnd`. */
export const layer = (
  frontEnd: Layer.Layer<ParentSession | UserInterface, never, RulesServices | RuntimePaths | WorkerPool>,
  spawner: Layer.Layer<WorkerSpawner, never, PlatformServices | RuntimePaths> = workerSpawnerLayer,
): Layer.Layer<Services, never, RuntimePaths> =>
  Layer.merge(controlServerLayer, progressWriterLayer).pipe(
    Layer.provideMerge(batchesLayer),
    Layer.provideMerge(subagentsLayer),
    Layer.provideMerge(continuationsLayer),
    Layer.provideMerge(Layer.mergeAll(spawnPlannerLayer, notificationsLayer)),
    Layer.provideMerge(runLookupLayer),
    Layer.provideMerge(boardLayer),
    Layer.provideMerge(subagentRegistryLayer),
    Layer.provideMerge(Layer.mergeAll(budgetLayer, capabilitiesLayer)),
    Layer.provideMerge(frontEnd),
    Layer.provideMerge(Layer.provide(workerPoolLayer, spawner)),
    Layer.provideMerge(Layer.mergeAll(storeLayer, rulesLayer, rateLimitsLayer, slotsLayer)),
  );

/** The whole program, for a front end outside Pi. No worker starts until one is needed. */
export const makeStandaloneLayer = (
  packageDir: string,
  options: PiLocator.ProjectOptions,
  callbacks: UserCallbacks,
): Layer.Layer<Services | RuntimePaths, Refused> =>
  Layer.provideMerge(
    layer(Layer.provideMerge(headlessParentLayer, makeUserInterfaceLayer(callbacks))),
    Layer.effect(
      RuntimePaths,
      Effect.suspend(() => Effect.fromResult(PiLocator.resolveRuntimePathsWithPi(packageDir, options))),
    ),
  );
