// For tests. The model `stand-in-cli/any` runs through tool.js, as Claude's does through its command-line tool.
import { join } from "node:path";

export default {
  id: "stand-in-cli",
  name: "stand-in-cli",
  /** @param {{rootDir: string, registerCliBackend(backend: object): void}} api */
  register(api) {
    const tool = join(api.rootDir, "tool.js");
    api.registerCliBackend({
      id: "stand-in-cli",
      config: {
        command: process.execPath,
        args: [tool],
        resumeArgs: [tool, "{sessionId}"],
        input: "stdin",
        output: "json",
        sessionMode: "existing",
        sessionIdFields: ["session_id"],
      },
    });
  },
};
