/** A client of the skilld daemon. The backend for deepagents is in "skilld/deepagents". */
export { describe, workspaceName } from "./agent.js";
export { Client } from "./client.js";
export { SkilldError } from "./error.js";
export { Session } from "./session.js";
export type * from "./types.js";
