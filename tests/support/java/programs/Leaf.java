import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.iceberg.shaded.org.apache.parquet.column.ColumnDescriptor;
import org.apache.iceberg.shaded.org.apache.parquet.column.ColumnReader;
import org.apache.iceberg.shaded.org.apache.parquet.column.impl.ColumnReaderImpl;
import org.apache.iceberg.shaded.org.apache.parquet.column.page.PageReader;
import org.apache.iceberg.shaded.org.apache.parquet.io.api.Binary;
import org.apache.iceberg.shaded.org.apache.parquet.io.api.PrimitiveConverter;

/** A stretch of one Parquet column, decoded by parquet-java. A null stands for a missing value. */
record Leaf(ColumnDescriptor column, List<Cell> cells) {
  record Cell(int repetition, int definition, Object value) {}

  static Leaf read(ColumnDescriptor column, PageReader pages) {
    ColumnReader reader = new ColumnReaderImpl(column, pages, new PrimitiveConverter() {}, null);
    List<Cell> cells = new ArrayList<>();
    for (long left = pages.getTotalValueCount(); left > 0; left--) {
      int definition = reader.getCurrentDefinitionLevel();
      Object value = definition == column.getMaxDefinitionLevel() ? current(column, reader) : null;
      cells.add(new Cell(reader.getCurrentRepetitionLevel(), definition, value));
      reader.consume();
    }
    return new Leaf(column, cells);
  }

  Leaf slice(int start, int count) {
    return new Leaf(column, cells.subList(start, start + count));
  }

  long rows() {
    return cells.stream().filter(cell -> cell.repetition() == 0).count();
  }

  long nulls() {
    return cells.size() - values().size();
  }

  long nans() {
    return values().stream().filter(Leaf::isNaN).count();
  }

  List<Object> values() {
    return cells.stream().map(Cell::value).filter(Objects::nonNull).toList();
  }

  /** Null if there are only nulls and NaNs. */
  Object min() {
    return values().stream().filter(value -> !isNaN(value)).min(this::compare).orElse(null);
  }

  Object max() {
    return values().stream().filter(value -> !isNaN(value)).max(this::compare).orElse(null);
  }

  /** Parquet's order for the column's type, in which the two zeros are equal. */
  int compare(Object left, Object right) {
    if (left instanceof Float || left instanceof Double) {
      double first = ((Number) left).doubleValue();
      return Double.compare(first + 0.0, ((Number) right).doubleValue() + 0.0);
    }
    return column.getPrimitiveType().comparator().compare(left, right);
  }

  /** The value that a bound in a footer or a page index stands for. */
  Object decode(ByteBuffer bound) {
    ByteBuffer bytes = bound.slice().order(ByteOrder.LITTLE_ENDIAN);
    return switch (column.getPrimitiveType().getPrimitiveTypeName()) {
      case BOOLEAN -> (Object) (bytes.get() != 0);
      case INT32 -> (Object) bytes.getInt();
      case INT64 -> (Object) bytes.getLong();
      case FLOAT -> (Object) bytes.getFloat();
      case DOUBLE -> (Object) bytes.getDouble();
      default -> Binary.fromConstantByteBuffer(bytes);
    };
  }

  static boolean isNaN(Object value) {
    return value instanceof Number number && Double.isNaN(number.doubleValue());
  }

  private static Object current(ColumnDescriptor column, ColumnReader reader) {
    return switch (column.getPrimitiveType().getPrimitiveTypeName()) {
      case BOOLEAN -> (Object) reader.getBoolean();
      case INT32 -> (Object) reader.getInteger();
      case INT64 -> (Object) reader.getLong();
      case FLOAT -> (Object) reader.getFloat();
      case DOUBLE -> (Object) reader.getDouble();
      default -> Binary.fromConstantByteArray(reader.getBinary().getBytes());
    };
  }

  /** Of two UUIDs, in either half. */
  static boolean signsDiffer(Binary one, Binary other) {
    byte[] a = one.getBytes();
    byte[] b = other.getBytes();
    return (a[0] ^ b[0]) < 0 || (a[8] ^ b[8]) < 0;
  }
}
