package io.icepress;

import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/** What one step of maintenance did. A whole run has a {@link MaintenanceReport}. */
public abstract sealed class Report implements Serializable
    permits CompactionReport, CleanupReport {
  private static final long serialVersionUID = 1L;

  final Json json;

  Report(Json json) {
    this.json = json;
  }

  /** The table, as {@code db.name}. */
  public String table() {
    return json.text("table");
  }

  /** How the operation ended. */
  public Status status() {
    return Status.of(json.text("status"));
  }

  /** What the operation did, as a sentence. */
  public String message() {
    return json.text("message");
  }

  /** The last snapshot that was committed, if any was. */
  public OptionalLong snapshotId() {
    return json.optionalId("snapshot_id");
  }

  /** What was left alone, and why. */
  public List<Skipped> skipped() {
    return json.objects("skipped", Skipped::new);
  }

  /** What went wrong; at most the first twenty. */
  public List<Failure> failures() {
    return json.objects("failures", Failure::new);
  }

  /** Every field, as the command line's {@code --json} prints them. */
  public String toJson() {
    return json.toString();
  }

  @Override
  public String toString() {
    return table() + ": " + message();
  }

  /** Files that were left alone for one reason. */
  public static final class Skipped {
    private final Json json;

    private Skipped(Json json) {
      this.json = json;
    }

    /** A fixed word, such as {@code too_few_files}. */
    public String reason() {
      return json.text("reason");
    }

    /** The reason, with the rule that applied. */
    public String detail() {
      return json.text("detail");
    }

    /** How many files. */
    public long files() {
      return json.number("files");
    }

    @Override
    public String toString() {
      return json.toString();
    }
  }

  /** One error. */
  public static final class Failure {
    private final Json json;

    Failure(Json json) {
      this.json = json;
    }

    /** The kind of the error. */
    public ErrorKind kind() {
      return ErrorKind.of(json.text("kind"));
    }

    /** The damaged or missing file, if one was left out while the work went on. */
    public Optional<String> file() {
      return Optional.ofNullable(json.text("file"));
    }

    /** The table or file, and the cause. */
    public String message() {
      return json.text("message");
    }

    @Override
    public String toString() {
      return json.toString();
    }
  }
}
