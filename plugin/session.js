// One session in the gateway's store, reached through the plugin SDK.
export class Session {
  constructor(runtime, agentId, key) {
    this.store = runtime.agent.session;
    this.config = runtime.config.current().session;
    this.agentId = agentId;
    this.key = key;
    this.at = { agentId, sessionKey: key, storePath: this.store.resolveStorePath(this.config?.store, { agentId }) };
  }
  get isMain() {
    return this.key === "global" || this.key === `agent:${this.agentId}:${this.config?.mainKey ?? "main"}`;
  }
  read() {
    return this.store.getSessionEntry({ ...this.at, readConsistency: "latest" });
  }
}
