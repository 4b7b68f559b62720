// Loaded into the scratch gateway before its own code. It lets Node reach the trial's two ports on loopback, and
// nothing else. That matters where no network namespace can be made.
const dgram = require("node:dgram");
const dns = require("node:dns");
const net = require("node:net");

const PORTS = new Set([process.env.SESSIONWARDEN_TRIAL_MODEL_PORT, process.env.OPENCLAW_GATEWAY_PORT]);
const LOOPBACK = new Set([undefined, "localhost", "127.0.0.1", "::1"]);

function refusal() {
  return Object.assign(new Error("the trial has no network"), { code: "ENETUNREACH" });
}

/** @param {unknown[]} args Their last is the callback. */
function refuseLater(...args) {
  const callback = args.at(-1);
  if (typeof callback === "function") process.nextTick(callback, refusal());
}

const { lookup } = dns;
const promisedLookup = dns.promises.lookup;
/** @type {(host: string, ...rest: unknown[]) => void} */
const lookUpLoopback = (host, ...rest) => Reflect.apply(LOOPBACK.has(host) ? lookup : refuseLater, dns, [host, ...rest]);
Object.assign(dns, { lookup: Object.assign(lookUpLoopback, lookup) });
Object.assign(dns.promises, {
  /** @type {(host: string, ...rest: unknown[]) => Promise<unknown>} */
  lookup: (host, ...rest) => (LOOPBACK.has(host) ? Reflect.apply(promisedLookup, dns.promises, [host, ...rest]) : Promise.reject(refusal())),
});
for (const name of Object.keys(dns.promises).filter((each) => /^(resolve|reverse)/.test(each))) {
  Reflect.set(dns, name, refuseLater);
  Reflect.set(dns.promises, name, () => Promise.reject(refusal()));
}

Object.assign(dgram.Socket.prototype, { send: refuseLater });

const { connect } = net.Socket.prototype;
Object.assign(net.Socket.prototype, {
  /**
   * @this {net.Socket}
   * @param {any[]} args
   */
  connect(...args) {
    const [first, second] = Array.isArray(args[0]) ? args[0] : args;
    const { port, host, path } = typeof first === "object" ? first : { port: first, host: typeof second === "string" ? second : undefined, path: undefined };
    const isAllowed = path ? String(path).startsWith(`${process.env.HOME}/`) : LOOPBACK.has(host) && PORTS.has(String(port));
    if (isAllowed) return Reflect.apply(connect, this, args);
    process.nextTick(() => this.destroy(refusal()));
    return this;
  },
});

require("node:module").syncBuiltinESMExports();
