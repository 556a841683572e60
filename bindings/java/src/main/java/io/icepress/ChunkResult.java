package io.icepress;

import java.io.Serializable;
import java.util.List;

/** The files that one {@link Chunk} became, which are not yet in the table. It holds no secret. */
public final class ChunkResult implements Serializable {
  private static final long serialVersionUID = 1L;

  private final Json json;

  ChunkResult(Json json) {
    this.json = json;
  }

  /** The paths of the new files. */
  public List<String> files() {
    return json.objects("files", file -> file.text("path"));
  }

  /** Their rows. */
  public long rows() {
    return sum("rows");
  }

  /** Their size. */
  public long bytes() {
    return sum("bytes");
  }

  String text() {
    return json.text("result");
  }

  private long sum(String key) {
    return json.objects("files", file -> file.number(key)).stream().reduce(0L, Long::sum);
  }
}
