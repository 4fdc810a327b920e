export { Client } from "./client.js";
export { InvalidError, NotFoundError, RefusedError, TidingsError, UnavailableError } from "./errors.js";
export { account, customer, serializeEvent, user } from "./event.js";
export { publish, publishMany } from "./publishing.js";
export { mintToken } from "./tokens.js";
