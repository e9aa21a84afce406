/** A refused or failed request. `code` is stable; `status` is HTTP's, or 0 without an answer. */
export class SkilldError extends Error {
  override readonly name = "SkilldError";

  constructor(
    message: string,
    readonly code: string,
    readonly status = 0,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
