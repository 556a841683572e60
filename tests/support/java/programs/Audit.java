import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.iceberg.Accessor;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionField;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.InclusiveMetricsEvaluator;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.transforms.Transform;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;

/** Looks for faults that a full scan hides, but that make a filtered read lose rows. */
public final class Audit {
  private static final int MAX_FAULTS = 10;
  private static final int ROWS_WITH_BOUNDS_CHECKED = 500;

  private final Table table;
  private final Schema schema;
  private final Reader reader;
  private final InternalRecordWrapper wrapper;
  private final List<String> faults = new ArrayList<>();

  public Audit(Table table, long snapshotId) {
    this.table = table;
    this.schema = table.schema();
    this.reader = new Reader(table, snapshotId);
    this.wrapper = new InternalRecordWrapper(schema.asStruct());
  }

  /** Holds each file that icepress wrote against its entry: count, partition and metrics. */
  public String faultsInNewFiles() throws IOException {
    for (FileScanTask task : reader.tasks(Expressions.alwaysTrue())) {
      if (!task.file().location().matches(".*icepress-[^/]*")) {
        continue;
      }
      long rows = 0;
      try (CloseableIterable<Record> records = reader.open(task, schema).build()) {
        for (Record record : records) {
          checkPartition(task.file(), wrapper.wrap(record));
          if (rows++ < ROWS_WITH_BOUNDS_CHECKED) {
            checkMetrics(task.file(), wrapper.wrap(record));
          }
        }
      }
      if (rows != task.file().recordCount()) {
        fault(task.file().location() + " holds " + rows + " rows, unlike its entry");
      }
    }
    return Json.print(faults);
  }

  /** Reads with the filter `column = value` for each value that a full scan finds. */
  public String faultsInFilteredReads(String column) throws IOException {
    Types.NestedField field = schema.findField(column);
    Accessor<StructLike> accessor = schema.accessorForField(field.fieldId());
    Map<Object, Integer> counts = new HashMap<>();
    reader.scan(
        schema,
        Expressions.alwaysTrue(),
        (task, record) -> counts.merge(accessor.get(wrapper.wrap(record)), 1, Integer::sum));
    for (Map.Entry<Object, Integer> count : counts.entrySet()) {
      Expression filter = equal(field, count.getKey());
      List<Record> found = new ArrayList<>();
      reader.scan(schema, filter, (task, record) -> found.add(record));
      if (found.size() != count.getValue()) {
        fault(filter + " finds " + found.size() + " rows of " + count.getValue());
      }
    }
    return Json.print(faults);
  }

  private void checkPartition(DataFile file, StructLike row) {
    List<PartitionField> fields = table.specs().get(file.specId()).fields();
    for (int at = 0; at < fields.size(); at++) {
      PartitionField field = fields.get(at);
      Type source = schema.findType(field.sourceId());
      if (source == null) {
        continue;
      }
      Object value = schema.accessorForField(field.sourceId()).get(row);
      Object wanted = apply(field.transform(), source, value);
      Object stated = file.partition().get(at, Object.class);
      if (!Objects.equals(comparable(wanted), comparable(stated))) {
        fault(field + " of " + value + " is " + wanted + ", but its file says " + stated);
      }
    }
  }

  private void checkMetrics(DataFile file, StructLike row) {
    for (Types.NestedField field : TypeUtil.indexById(schema.asStruct()).values()) {
      Accessor<StructLike> accessor = schema.accessorForField(field.fieldId());
      if (accessor == null || !hasMetrics(field.type())) {
        continue;
      }
      Expression filter = equal(field, accessor.get(row));
      if (!new InclusiveMetricsEvaluator(schema, filter).eval(file)) {
        fault("the metrics of " + file.location() + " rule out " + filter + ", which it holds");
      }
    }
  }

  private static boolean hasMetrics(Type type) {
    return type.isVariantType() || type.isPrimitiveType() && type.typeId() != Type.TypeID.UNKNOWN;
  }

  private Expression equal(Types.NestedField field, Object value) {
    String name = schema.findColumnName(field.fieldId());
    if (value == null) {
      return Expressions.isNull(name);
    } else if (field.type().isVariantType() || Shapes.isSpatial(field.type())) {
      // No filter compares these. EntryAudit checks their bounds.
      return Expressions.notNull(name);
    } else if (value instanceof Number number && Double.isNaN(number.doubleValue())) {
      return Expressions.isNaN(name);
    } else if (field.type().typeId() == Type.TypeID.TIMESTAMP_NANO) {
      return Expressions.predicate(Expression.Operation.EQ, name, Expressions.nanos((Long) value));
    }
    return Expressions.equal(name, value);
  }

  @SuppressWarnings("unchecked")
  private static <S> Object apply(Transform<S, ?> transform, Type source, Object value) {
    return transform.bind(source).apply((S) value);
  }

  private static Object comparable(Object value) {
    if (value instanceof byte[] bytes) {
      return ByteBuffer.wrap(bytes);
    }
    return value instanceof CharSequence ? value.toString() : value;
  }

  private void fault(String text) {
    if (faults.size() < MAX_FAULTS) {
      faults.add(text);
    }
  }
}
