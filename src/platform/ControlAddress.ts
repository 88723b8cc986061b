// The addresses of a process's control channel.
import { createHash, randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { posix } from "node:path";

export interface ControlAddress {
  readonly path: string;
  /** The directory whose mode, 0700, restricts access to a socket. A named pipe has none. */
  readonly directory?: string;
  /** Whether other processes have their sockets in `directory` too. */
  readonly isShared?: boolean;
}

/** `sun_path` has 104 bytes on macOS and 108 on Linux, including the terminating NUL. */
const MAX_SOCKET_PATH_BYTES = 103;

export const CHANNEL_ID_PATTERN = /^[0-9a-f]{16}$/;

/** In a directory that several hosts share, only the sockets with this prefix can be probed. */
export const getHostPrefix = (): string => createHash("sha256").update(hostname()).digest("hex").slice(0, 4);

export const makeChannelId = (): string => getHostPrefix() + randomBytes(6).toString("hex");

/**
 * In order of preference. They do not depend on `TMPDIR`, which may differ between two terminals. On Windows, the
 * default security descriptor of a named pipe gives write access only to its creator and to administrators.
 */
export const getControlAddresses = (
  agentDir: string,
  channelId: string,
  platform: NodeJS.Platform = process.platform,
): ReadonlyArray<ControlAddress> => {
  if (platform === "win32") return [{ path: `\\\\.\\pipe\\ming-${channelId}` }];
  return [
    { directory: posix.join(agentDir, "ming-sockets"), isShared: true },
    { directory: `/tmp/ming-${channelId}`, isShared: false },
  ]
    .map((address) => ({ ...address, path: posix.join(address.directory, channelId) }))
    .filter(({ path }) => Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES);
};
