package io.icepress;

import java.util.Arrays;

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
  /** The thread was interrupted. */
  CANCELLED,
  /** Anything else, such as a full disk. */
  OTHER;

  static ErrorKind of(String word) {
    return Arrays.stream(values()).filter(kind -> kind.name().equalsIgnoreCase(word)).findAny().orElse(OTHER);
  }
}
