package io.icepress;

import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Whether a table's deleted rows are gone from storage, and what holds those that are not. The
 * {@link Report#toJson} of the report that it came from has the whole record, for an auditor.
 */
public final class Erasure {
  private final Json json;

  Erasure(Json json) {
    this.json = json;
  }

  /** One of {@code erased}, {@code pending}, {@code held_back} and {@code overdue}. */
  public String state() {
    return json.text("state");
  }

  /** Every deletion that was committed before this time is gone. Empty if none is known yet. */
  public Optional<Instant> erasedBefore() {
    return json.optionalTime("erased_before");
  }

  /** The time of the oldest deletion whose bytes are still stored, if there is one. */
  public Optional<Instant> oldestDeletion() {
    return json.optionalObject("oldest_deletion").flatMap(it -> it.optionalTime("deleted_at"));
  }

  /** When the oldest deletion must be gone, if {@code erase-within} is set. */
  public Optional<Instant> deadline() {
    return json.optionalObject("oldest_deletion").flatMap(it -> it.optionalTime("deadline"));
  }

  /** What still stores deleted rows. A long list is cut short. */
  public List<Holder> holders() {
    return json.objects("holders", Holder::new);
  }

  /** How many holders there are, with those that {@link #holders} leaves out. */
  public long holderCount() {
    return json.number("holder_count");
  }

  /** What could not be checked, in sentences. */
  public List<String> unchecked() {
    return json.texts("unchecked");
  }

  @Override
  public String toString() {
    return json.toString();
  }

  /** Something that still stores deleted rows. */
  public static final class Holder {
    private final Json json;

    private Holder(Json json) {
      this.json = json;
    }

    /** A fixed word, such as {@code snapshot}, {@code tag} or {@code bucket_version}. */
    public String kind() {
      return json.text("kind");
    }

    /** The holder's name or location. */
    public String name() {
      return json.text("name");
    }

    /** The snapshot that has the rows, if the holder is one or points to one. */
    public OptionalLong snapshotId() {
      return json.optionalId("snapshot_id");
    }

    /** When the holder leaves by itself, if that is known. */
    public Optional<Instant> until() {
      return json.optionalTime("until");
    }

    /** Whether the holder outlasts the deadline or, with no deadline, never leaves by itself. */
    public boolean isLate() {
      return json.flag("is_late");
    }

    /** Why the holder is still there. */
    public String detail() {
      return json.text("detail");
    }

    @Override
    public String toString() {
      return json.toString();
    }
  }
}
