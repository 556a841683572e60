import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.time.OffsetDateTime;
import java.util.StringJoiner;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.util.DateTimeUtil;

/** Counts a table's live rows and adds up their hashes, as tests/bench/month/model.py does. */
public final class RowFingerprint {
  private final MessageDigest digest;
  private final int columns;
  private long rows;
  private long hashSum;

  private RowFingerprint(MessageDigest digest, int columns) {
    this.digest = digest;
    this.columns = columns;
  }

  /** Gives the count and the unsigned sum, with a space between them. */
  public static String of(String catalogName, String database, String warehouse, String tableName)
      throws Exception {
    try (JdbcCatalog catalog = Catalogs.open(catalogName, database, warehouse)) {
      Table table = catalog.loadTable(TableIdentifier.parse(tableName));
      int columns = table.schema().columns().size();
      RowFingerprint total = new RowFingerprint(MessageDigest.getInstance("SHA-256"), columns);
      Reader reader = new Reader(table, table.currentSnapshot().snapshotId());
      reader.scan(table.schema(), Expressions.alwaysTrue(), (task, record) -> total.add(record));
      return total.rows + " " + Long.toUnsignedString(total.hashSum);
    }
  }

  /** The record may end in further columns, which the reader needed to apply deletes. */
  private void add(Record record) {
    StringJoiner text = new StringJoiner("|");
    for (int column = 0; column < columns; column++) {
      Object value = record.get(column);
      if (value instanceof OffsetDateTime time) {
        value = DateTimeUtil.microsFromTimestamptz(time);
      }
      text.add(String.valueOf(value));
    }
    byte[] hash = digest.digest(text.toString().getBytes(StandardCharsets.UTF_8));
    hashSum += ByteBuffer.wrap(hash).getLong();
    rows++;
  }
}
