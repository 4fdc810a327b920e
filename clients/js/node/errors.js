// No message contains an argument's value or a secret.

export class TidingsError extends Error {
  name = "TidingsError";
}

export class InvalidError extends TidingsError {
  name = "InvalidError";
}

export class RefusedError extends TidingsError {
  name = "RefusedError";

  constructor(message, status, errors = {}) {
    super(message);
    this.status = status;
    this.errors = errors;
  }
}

export class NotFoundError extends RefusedError {
  name = "NotFoundError";
}

export class UnavailableError extends TidingsError {
  name = "UnavailableError";
  eventIds = [];
}
