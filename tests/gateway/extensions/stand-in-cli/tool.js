// Adds the prompt to the session that is named, or to a new one. A session's file is all that its model would know.
import { randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";

const session = process.argv[2] ?? randomUUID();
const folder = join(homedir(), "stand-in-cli");
mkdirSync(folder, { recursive: true });
appendFileSync(join(folder, session), `${await text(process.stdin)}\n`);
console.log(JSON.stringify({ session_id: session, result: "noted" }));
