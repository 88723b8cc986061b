import * as Context from "effect/Context";
import type * as Duration from "effect/Duration";
import type * as Effect from "effect/Effect";
import type { GitFailed } from "../src/domain/git/GitFailed.ts";
import type { GitStatus } from "../src/domain/git/GitStatus.ts";

export interface GitCommandOptions {
  /** Written to stdin, which is then closed. */
  readonly input?: string | Uint8Array | undefined;
  /** Applied last, so it may set `GIT_DIR`, `GIT_WORK_TREE` and `GIT_INDEX_FILE`. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Exit codes other than 0 that count as success. */
  readonly acceptedExitCodes?: ReadonlyArray<number> | undefined;
  /** Default: none. It also applies in an uninterruptible region. */
  readonly timeout?: Duration.Input | undefined;
}

export interface GitStatusOptions extends Pick<GitCommandOptions, "timeout"> {
  /** Relative to `cwd`. Default: the whole checkout. */
  readonly pathspecs?: ReadonlyArray<string> | undefined;
  /** `normal` (the default) lists an untracked directory as one entry; `all` lists each file in it. */
  readonly untrackedFiles?: "normal" | "all";
  readonly includeIgnored?: boolean;
}

/** Runs Git without a terminal. The repository is found from `cwd`, never from the inherited environment. */
export class Git extends Context.Service<
  Git,
  {
    /** Runs a short command that starts no hook or filter, uninterruptibly. Returns stdout without its final newline. */
    readonly runQuery: (cwd: string, args: ReadonlyArray<string>) => Effect.Effect<string, GitFailed>;
    /** Runs any command and returns its stdout. Interruption terminates its process group, hooks included. */
    readonly runCommand: (
      cwd: string,
      args: ReadonlyArray<string>,
      options?: GitCommandOptions,
    ) => Effect.Effect<string, GitFailed>;
    /** `runCommand` without UTF-8 decoding, for packs, blobs and file names in another encoding. */
    readonly runBinaryCommand: (
      cwd: string,
      args: ReadonlyArray<string>,
      options?: GitCommandOptions,
    ) => Effect.Effect<Uint8Array, GitFailed>;
    /** The id of the commit that `revision` names, or undefined if there is none. */
    readonly resolveCommit: (cwd: string, revision: string) => Effect.Effect<string | undefined, GitFailed>;
    /** Does not refresh the index, and overrides settings that hide untracked files or submodules. */
    readonly getStatus: (cwd: string, options?: GitStatusOptions) => Effect.Effect<GitStatus, GitFailed>;
  }
>()("ming/Git") {}
