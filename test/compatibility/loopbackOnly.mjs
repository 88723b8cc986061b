// Preloaded into every Node process of the suite. It refuses a TCP connection or a name lookup beyond loopback.
import dns from "node:dns";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";

const LOOPBACK_HOSTS = new Set([undefined, "localhost", "127.0.0.1", "::1"]);

function restrictToLoopback(owner, methodName, getHost) {
  const originalMethod = owner[methodName];
  owner[methodName] = function (...args) {
    const host = getHost(...args.flat());
    if (!LOOPBACK_HOSTS.has(host)) throw new Error(`The compatibility suite may not reach the host ${host}.`);
    return originalMethod.apply(this, args);
  };
}

restrictToLoopback(Socket.prototype, "connect", (options, host) => (typeof host === "string" ? host : options?.host));
for (const resolver of [dns, dns.promises]) restrictToLoopback(resolver, "lookup", (host) => host);
syncBuiltinESMExports();
