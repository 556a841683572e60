package io.icepress;

/** What went wrong. Later versions may add kinds. */
public enum ErrorKind {
  /** An option, a name or an expression is wrong. */
  INVALID_INPUT,
  /** A table or a file does not exist. */
  NOT_FOUND,
  /** A permission is missing. */
  ACCESS_DENIED,
  /** A file is damaged, or disagrees with the metadata that names it. */
  CORRUPT,
  /** The table, catalog or platform is valid, but icepress cannot work on it. */
  UNSUPPORTED,
  /** A guard stopped the work. */
  REFUSED,
  /** The cause may pass, and the operation can be run again. */
  TRANSIENT,
  /** The thread was interrupted, or a pause stopped work that had begun. */
  CANCELLED,
  /** Anything else, such as a full disk. */
  OTHER;

  static ErrorKind of(String word) {
    for (ErrorKind kind : values()) {
      if (kind.name().equalsIgnoreCase(word)) {
        return kind;
      }
    }
    return OTHER;
  }
}
