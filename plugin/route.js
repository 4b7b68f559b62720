// Moves a session's reply address, which no call of the gateway's does.
import { setImmediate as freshTick } from "node:timers/promises";
import { assertIdle, Refusal } from "./idle.js";
import { fields, InvalidParams, target } from "./params.js";

/** @import { Expect } from "./params.js" */
/** @import { Session } from "./session.js" */

/** @param {unknown} params */
export function parseRoute(params) {
  const given = fields("params", params, ["agentId", "key", "delivery", "expect"]);
  const { delivery } = given;
  if (typeof delivery !== "object" || delivery === null || !("route" in delivery)) {
    throw new InvalidParams("delivery must be an object with a route");
  }
  return { ...target(given), delivery };
}

/**
 * A turn writes its own route when it ends, so the session has to be idle.
 * @param {Session} session
 * @param {object} delivery
 * @param {Expect} expect
 */
export async function routeIfIdle(session, delivery, expect) {
  const written = await session.patch({
    async update(entry) {
      await freshTick(); // From here to the commit, no other promise chain is ready to run.
      assertIdle(session, entry, expect);
      return { delivery };
    },
  });
  if (!written) throw new Refusal("missing");
}
