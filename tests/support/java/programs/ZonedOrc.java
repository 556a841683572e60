import java.io.IOException;
import java.sql.Timestamp;
import java.time.LocalDateTime;
import java.util.List;
import java.util.TimeZone;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.shaded.org.apache.orc.OrcFile;
import org.apache.iceberg.shaded.org.apache.orc.TypeDescription;
import org.apache.iceberg.shaded.org.apache.orc.Writer;
import org.apache.iceberg.shaded.org.apache.orc.storage.ql.exec.vector.LongColumnVector;
import org.apache.iceberg.shaded.org.apache.orc.storage.ql.exec.vector.TimestampColumnVector;
import org.apache.iceberg.shaded.org.apache.orc.storage.ql.exec.vector.VectorizedRowBatch;

/** Writes ORC files as Hive does, in the time zone of the Java process. */
public final class ZonedOrc {
  private static final String SCHEMA = "struct<id:bigint,at:timestamp>";

  private ZonedOrc() {}

  /** Writes a row for each wall-clock time, with ids from zero, as a process in `zone` would. */
  public static void write(String path, String zone, List<String> times) throws IOException {
    TimeZone original = TimeZone.getDefault();
    TimeZone.setDefault(TimeZone.getTimeZone(zone));
    try {
      writeInDefaultZone(path, times);
    } finally {
      TimeZone.setDefault(original);
    }
  }

  private static void writeInDefaultZone(String path, List<String> times) throws IOException {
    TypeDescription schema = TypeDescription.fromString(SCHEMA);
    VectorizedRowBatch batch = schema.createRowBatch();
    for (String time : times) {
      int row = batch.size++;
      Timestamp timestamp = Timestamp.valueOf(LocalDateTime.parse(time));
      ((LongColumnVector) batch.cols[0]).vector[row] = row;
      ((TimestampColumnVector) batch.cols[1]).set(row, timestamp);
    }

    Configuration hadoop = new Configuration(false);
    hadoop.set("fs.file.impl", Catalogs.PlainFileSystem.class.getName());
    OrcFile.WriterOptions options = OrcFile.writerOptions(hadoop).setSchema(schema);
    try (Writer writer = OrcFile.createWriter(new Path(path), options)) {
      writer.addRowBatch(batch);
    }
  }
}
