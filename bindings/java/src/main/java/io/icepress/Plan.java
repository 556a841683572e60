package io.icepress;

import java.io.Serializable;
import java.util.List;

/** A compaction of one snapshot, cut into chunks. It holds no secret. */
public final class Plan implements Serializable {
  private static final long serialVersionUID = 1L;

  private final Json json;

  Plan(Json json) {
    this.json = json;
  }

  /** What it would do. */
  public CompactionReport report() {
    return new CompactionReport(json.object("report"));
  }

  /** The work, to be done in any order and on any machine. A plan with none may still drop delete files. */
  public List<Chunk> chunks() {
    return json.texts("chunks").stream().map(Chunk::new).toList();
  }

  String text() {
    return json.text("plan");
  }
}
