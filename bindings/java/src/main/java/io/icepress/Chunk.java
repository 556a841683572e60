package io.icepress;

import java.io.Serializable;

/** A part of a {@link Plan}, with all that is needed to rewrite it. It holds no secret. */
public final class Chunk implements Serializable {
  private static final long serialVersionUID = 1L;

  private final String text;

  Chunk(String text) {
    this.text = text;
  }

  String text() {
    return text;
  }
}
