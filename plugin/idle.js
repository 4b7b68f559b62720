// The idle test.
import { admissions, countSubagents, tickets } from "./internals.js";

export class Refusal extends Error {
  constructor(reason) {
    super(reason);
    this.reason = reason;
  }
}

export function isAdmitted(...names) {
  for (const [identity, held] of admissions()) {
    if (held.size > 0 && names.includes(JSON.parse(identity)[1])) return true;
  }
  return false;
}

const floored = (value) => (typeof value === "number" ? Math.floor(value) : (value ?? null));

export function assertIdle(key, entry, expect) {
  if (!entry) throw new Refusal("missing");
  if (isAdmitted(key, entry.sessionId) || tickets()?.has(key) || countSubagents(key) > 0) throw new Refusal("busy");
  if (entry.archivedAt !== undefined) throw new Refusal("changed");
  if (Object.keys(expect).some((name) => floored(expect[name]) !== floored(entry[name]))) throw new Refusal("changed");
}
