// Lock and lease files whose names hold the pid of their owner, so that those of a dead process can be removed.
import { randomUUID } from "node:crypto";
import { getErrorCode } from "../domain/Errors.ts";

export const isProcessAlive = (pid: number): boolean => {
  try {
    return process.kill(pid, 0);
  } catch (cause) {
    // EPERM means that the process exists and belongs to another user.
    return getErrorCode(cause) === "EPERM";
  }
};

/** A unique file name that identifies this process. */
export const makeMarkerName = (kind: "lease" | "lock"): string => `${kind}-${process.pid}-${randomUUID().slice(0, 8)}`;

export const parseMarkerPid = (markerName: string): number => Number(markerName.split("-")[1]);
