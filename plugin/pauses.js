// The worker's file of pauses: which sessions are paused, until when, and who the owner is.
import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** Under the state directory. The worker replaces it whole, and removes it when nothing is paused or lifted. */
const FILE = "sessionwarden/pauses.json";
const FORMAT = 1;
/** As in src/policy/channels/table.rs. */
const ID_PREFIX = /^(user:)?(users\/|uuid:|open_id:|chat:|sms:|auto:|pk:|<@!?)?\+?/;
const ID_SUFFIX = /(>|(:\d+)?@s\.whatsapp\.net)$/;
const PHONE_NUMBER = /^\(?\d[\d ().-]*$/;

/**
 * @typedef {Record<"agent" | "key" | "rest", string>} Subjects `rest` is the key without its agent.
 * @typedef {[subject: keyof Subjects, glob: string, result: boolean]} Rule
 * @typedef {{channel: string | null, id: string}} Owner With no channel, on any.
 *
 * @typedef {object} StoredPause
 * @property {string} id The same for one budget through one period.
 * @property {number} from
 * @property {number} until
 * @property {string} say
 * @property {string[]} sessions Digests.
 * @property {string[]} spared Likewise. It outranks the rest.
 * @property {Rule[][] | null} others It also covers each session that passes all these tests, as one that is new.
 *
 * @typedef {[agent: string, key: string]} Address
 * @typedef {{owners: Owner[], pauses: Pause[]}} Contents
 */

/** @type {Contents} */
const NOTHING = { owners: [], pauses: [] };

/** @param {...string} parts */
export function digest(...parts) {
  return createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 16);
}

/** @param {string} glob */
function patternOf(glob) {
  const escaped = glob.replace(/[\\^$.+()[\]{}|/]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("?", ".").replaceAll("*", ".*")}$`, "isu");
}

/**
 * The first rule that matches gives the result.
 * @param {Rule[]} rules
 * @returns {(subjects: Subjects) => boolean}
 */
function testOf(rules) {
  const compiled = rules.map(([subject, glob, result]) => ({ subject, pattern: patternOf(glob), result }));
  return (subjects) => compiled.find(({ subject, pattern }) => pattern.test(subjects[subject]))?.result === true;
}

/**
 * Adapters spell one person's id in several ways. It takes off all that `comparable` does in the worker, on any channel.
 * @param {string} id
 * @param {string} channel
 */
function bareId(id, channel) {
  const lower = id.trim().toLowerCase();
  const unprefixed = lower.startsWith(`${channel}:`) ? lower.slice(channel.length + 1) : lower;
  const bare = unprefixed.replace(ID_PREFIX, "").replace(ID_SUFFIX, "");
  return PHONE_NUMBER.test(bare) ? bare.replace(/\D/g, "") : bare;
}

/**
 * Each run of a cron job has a key of its own, and is paused with the job.
 * @param {Address} address
 */
function digestsOf([agent, key]) {
  const job = /^(agent:[^:]+:cron:.+?):run:/.exec(key)?.[1];
  return (job ? [key, job] : [key]).map((each) => digest(agent, each));
}

export class Pause {
  /**
   * @param {StoredPause} stored
   * @param {string[]} [lifted] The digests of the sessions for which the owner has lifted it.
   */
  constructor({ id, from, until, say, sessions, spared, others }, lifted) {
    if (![from, until].every(Number.isSafeInteger) || typeof say !== "string") throw new Error("a pause is damaged");
    this.id = id;
    this.from = from;
    this.until = until;
    this.say = say;
    this.sessions = new Set(sessions);
    this.spared = new Set(spared);
    this.lifted = new Set(lifted);
    this.others = others?.map(testOf);
  }

  /**
   * @param {string[]} digests
   * @param {Subjects} subjects
   */
  covers(digests, subjects) {
    if (digests.some((each) => this.spared.has(each))) return false;
    return digests.some((each) => this.sessions.has(each)) || this.others?.every((passes) => passes(subjects)) === true;
  }

  /**
   * A lift holds for a session's sub-agents. The worker learns of a new one only after its first turn.
   * @param {() => Address[]} spawners
   */
  isLiftedFor(spawners) {
    return this.lifted.size > 0 && spawners().some((address) => digestsOf(address).some((each) => this.lifted.has(each)));
  }
}

export class Pauses {
  #file;
  #stamp = "";
  #contents = NOTHING;

  /** @param {string} stateDir */
  constructor(stateDir) {
    this.#file = join(stateDir, FILE);
  }

  /**
   * The pause of this session that ends last. Throws once for each file that cannot be used, which then pauses nobody.
   * @param {string} agent
   * @param {string} key
   * @param {() => Address[]} spawners The session that spawned this one, and so on.
   * @returns {Pause | undefined}
   */
  of(agent, key, spawners) {
    this.#refresh();
    const now = Date.now();
    const inForce = this.#contents.pauses.filter((pause) => pause.from <= now && now < pause.until);
    if (inForce.length === 0) return undefined;
    const digests = digestsOf([agent, key]);
    const subjects = { agent, key, rest: key.replace(/^agent:[^:]+:/, "") };
    return inForce.find((pause) => pause.covers(digests, subjects) && !pause.isLiftedFor(spawners));
  }

  /**
   * By the file as `of` last read it.
   * @param {string} channel
   * @param {string} sender
   */
  isOwner(channel, sender) {
    const id = bareId(sender, channel);
    return this.#contents.owners.some((owner) => (owner.channel ?? channel) === channel && bareId(owner.id, channel) === id);
  }

  #refresh() {
    const stats = statSync(this.#file, { throwIfNoEntry: false });
    const stamp = stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
    if (stamp === this.#stamp) return;
    [this.#stamp, this.#contents] = [stamp, NOTHING];
    if (!stats) return;
    /** @type {{version: unknown, owners: Owner[], pauses: StoredPause[], lifts?: Record<string, {sessions: string[]}>}} */
    const { version, owners, pauses, lifts } = JSON.parse(readFileSync(this.#file, "utf8"));
    if (version !== FORMAT) throw new Error(`${FILE} is from another version of the worker`);
    const read = pauses.map((stored) => new Pause(stored, lifts?.[stored.id]?.sessions));
    this.#contents = { owners, pauses: read.toSorted((a, b) => b.until - a.until) };
  }
}
