// A model endpoint on loopback. It answers each message with the tag in it, and keeps what it was shown.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { stops } from "./stops.js";

/** A message of the trial: its tag, and its session's key. */
const ASKED = /(tag-\w+) in (agent:[\w:-]+)/g;

const NAME = Symbol.for("sessionwarden.trial.prompts");

/**
 * The prompts so far, by the tag of the message that was to be answered. The first call starts the endpoint.
 * @returns {Map<string, string[]>}
 */
export function prompts() {
  if (!Reflect.has(globalThis, NAME)) {
    Reflect.set(globalThis, NAME, new Map());
    const server = createServer((request, response) => void respond(request, response).catch(() => response.destroy()));
    server.listen(Number(process.env.SESSIONWARDEN_TRIAL_MODEL_PORT), "127.0.0.1").unref();
  }
  return Reflect.get(globalThis, NAME);
}

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function respond(request, response) {
  const prompt = JSON.stringify(JSON.parse(await text(request)).messages);
  const [, tag = "none", key = ""] = [...prompt.matchAll(ASKED)].at(-1) ?? [];
  prompts().set(tag, [...(prompts().get(tag) ?? []), prompt]);
  await stops.stopAt(key, "model");
  const usage = { prompt_tokens: 10, completion_tokens: 1, total_tokens: 11 };
  const chunks = [
    { choices: [{ index: 0, delta: { role: "assistant", content: `answer to ${tag}` }, finish_reason: null }] },
    { choices: [{ index: 0, delta: {}, finish_reason: "stop" }], usage },
  ];
  const lines = chunks.map((chunk) => JSON.stringify({ id: tag, object: "chat.completion.chunk", model: "trial", ...chunk }));
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end([...lines, "[DONE]"].map((line) => `data: ${line}\n\n`).join(""));
}
