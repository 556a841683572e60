package io.icepress;

import java.time.Instant;
import java.util.List;
import java.util.Optional;

/** A table's health. */
public final class Inspection {
  private final Json json;

  Inspection(Json json) {
    this.json = json;
  }

  /** Live data files. */
  public long files() {
    return json.number("files");
  }

  /** The size of the live data files. */
  public long bytes() {
    return json.number("bytes");
  }

  /** Their rows, before deletes. */
  public long rows() {
    return json.number("rows");
  }

  /** What the next run's expiry would free. */
  public long reclaimableBytes() {
    return json.number("reclaimable_bytes");
  }

  /** Live position delete files, equality delete files and deletion vectors. */
  public long deleteFiles() {
    Json deletes = json.object("deletes");
    return deletes.number("position_files") + deletes.number("equality_files") + deletes.number("vectors");
  }

  /** The snapshots that the table keeps. */
  public long snapshots() {
    return json.object("snapshots").number("count");
  }

  /** Every tag and branch but the maintained branch, with the storage that it keeps. */
  public List<Ref> refs() {
    return json.objects("refs", Ref::new);
  }

  /** Every field, as {@code icepress inspect --json} prints them for a table. */
  public String toJson() {
    return json.toString();
  }

  @Override
  public String toString() {
    return toJson();
  }

  /** A tag or a branch. */
  public static final class Ref {
    private final Json json;

    private Ref(Json json) {
      this.json = json;
    }

    /** The name of the tag or branch. */
    public String name() {
      return json.text("name");
    }

    /** Either {@code tag} or {@code branch}. */
    public String kind() {
      return json.text("kind");
    }

    /** The snapshot that it points to. */
    public long snapshotId() {
      return json.optionalId("snapshot_id").orElseThrow();
    }

    /** When expiry may remove it, if it has an age limit. */
    public Optional<Instant> expires() {
      return json.optionalTimeFromMillis("expires_ms");
    }

    /** The data and delete files that it keeps, and that the maintained branch does not have. */
    public long files() {
      return json.number("files");
    }

    /** The size of the files that it keeps. */
    public long bytes() {
      return json.number("bytes");
    }

    /** The part of {@link #bytes} that no other tag or branch keeps. */
    public long bytesAlone() {
      return json.number("bytes_alone");
    }

    @Override
    public String toString() {
      return json.toString();
    }
  }
}
