// Asks a release's own Telegram adapter who gets in and which session they get. No gateway runs.
//
//   node telegram.mjs DIST CASES ANSWERS
//
// CASES is a JSON file of [{config, paired, messages: [{account, chat, sender, topic}]}]. ANSWERS gets, for each case,
// null if the release refuses the config, and otherwise a session key for each message, or null if it is dropped.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { pathToFileURL } from "node:url";

const [dist, casesFile, answersFile] = process.argv.slice(2);
const WANTED = [
  "createTelegramHandlerAuthorization",
  "buildTelegramMessageContext",
  "resolveTelegramMessageTurnSettings",
  "resolveTelegramScopedGroupConfig",
  "resolveTelegramAccount",
  "listEnabledTelegramAccounts",
  "resolveChannelGroupPolicy",
  "createChannelIngressPolicyResolver",
  "createConfigIO",
];
const declaration = new RegExp(`^(?:async function|function|const) (${WANTED.join("|")})\\b`, "gm");

/** @type {Record<string, Function>} The release's functions by name. Its bundles export few, and those renamed. */
const real = (globalThis.real = {});

registerHooks({
  load(url, context, nextLoad) {
    const loaded = nextLoad(url, context);
    if (!url.startsWith(pathToFileURL(dist).href) || loaded.format !== "module") return loaded;
    let source = String(loaded.source);
    for (const [, name] of source.matchAll(declaration)) source += `\nglobalThis.real.${name} ??= ${name};`;
    // The adapter reads the text once it has let a message in and routed it, so that is where we stop it.
    if (source.includes("async function resolveTelegramInboundBody("))
      source += "\nresolveTelegramInboundBody = (reached) => { throw { reached }; };";
    return { ...loaded, source };
  },
});

for (const name of readdirSync(dist).filter((file) => /^(telegram-ingress-drain-factory|io)[-.].*\.mjs$/.test(file)))
  await import(pathToFileURL(`${dist}/${name}`).href);
const { setTelegramRuntime } = await import(pathToFileURL(`${dist}/extensions/telegram/runtime-setter-api.js`).href);
const store = { lookup: () => undefined, entries: () => [], register() {} };
setTelegramRuntime({
  channel: { inbound: { ingress: { createResolver: real.createChannelIngressPolicyResolver } } },
  state: { openKeyedStore: () => store, openSyncKeyedStore: () => store },
});

/**
 * @param {object} cfg
 * @param {string[]} paired
 * @param {{account: string, chat: number, sender: number, topic: number | null}} message
 * @returns {Promise<string | null>}
 */
async function sessionKey(cfg, paired, { account: accountId, chat: chatId, sender, topic }) {
  if (!real.listEnabledTelegramAccounts(cfg).some((account) => account.accountId === accountId)) return null;
  const account = real.resolveTelegramAccount({ cfg, accountId });
  const [isGroup, inTopic] = [chatId < 0, topic !== null];
  const chat = { id: chatId, type: isGroup ? "supergroup" : "private", is_forum: isGroup && inTopic };
  const msg = { message_id: 1, date: 1, text: "hi", chat, from: { id: sender } };
  if (inTopic) Object.assign(msg, { message_thread_id: topic, is_topic_message: true });
  const shared = {
    bot: { api: {} },
    logger: { info() {} },
    resolveTelegramGroupConfig: (id, thread) => real.resolveTelegramScopedGroupConfig(account.config, id, thread),
  };
  const authorization = real.createTelegramHandlerAuthorization({
    ...shared,
    accountId,
    opts: {},
    telegramDeps: { getRuntimeConfig: () => cfg, readChannelAllowFromStore: async () => paired },
    resolveGroupPolicy: (id) => real.resolveChannelGroupPolicy({ cfg, channel: "telegram", accountId, groupId: `${id}` }),
  });
  const senderId = `${sender}`;
  const gate = await authorization.authorizeInboundMessage({ msg, chatId, isGroup, isForum: chat.is_forum, senderId });
  if (!gate.allowed) return null;
  try {
    return await real.buildTelegramMessageContext({
      ...shared,
      ...real.resolveTelegramMessageTurnSettings({ accountId, cfg, telegramCfg: account.config, opts: {} }),
      cfg,
      account,
      primaryCtx: { message: msg, me: { id: 99 } },
      allMedia: [],
      storeAllowFrom: gate.context.storeAllowFrom,
      resolveGroupActivation: () => undefined,
      resolveGroupRequireMention: () => false,
    });
  } catch (stop) {
    if (!stop.reached) throw stop;
    return stop.reached.sessionKey;
  }
}

/** As the gateway loads it, with the defaults of its schema. @param {object} config @returns {object | null} */
function load(config) {
  const configPath = `${process.env.HOME}/openclaw.json`;
  writeFileSync(configPath, JSON.stringify(config));
  try {
    return real.createConfigIO({ configPath, observe: false, logger: { warn() {}, error() {} } }).loadConfig();
  } catch (error) {
    if (error.code !== "INVALID_CONFIG") throw error;
    return null;
  }
}

const answers = [];
for (const { config, paired, messages } of JSON.parse(readFileSync(casesFile, "utf8"))) {
  const cfg = load(config);
  const keys = [];
  for (const message of cfg ? messages : []) keys.push(await sessionKey(cfg, paired, message));
  answers.push(cfg && keys);
}
writeFileSync(answersFile, JSON.stringify(answers));
// The release leaves timers running.
process.exit(0);
