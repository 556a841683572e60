import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.MetricsModes;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.PathUtil;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.formats.ReadBuilder;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.shaded.org.apache.parquet.schema.GroupType;
import org.apache.iceberg.types.Comparators;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.variants.PhysicalType;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.VariantObject;
import org.apache.iceberg.variants.VariantValue;

/** Holds what a manifest entry says of one variant column against the values that Java reads. */
final class VariantAudit {
  private final Table table;
  private final ContentFile<?> file;
  private final int id;
  private final Findings findings;

  VariantAudit(Table table, ContentFile<?> file, int id, Findings findings) {
    this.table = table;
    this.file = file;
    this.id = id;
    this.findings = findings;
  }

  void check(GroupType stored) throws IOException {
    ByteBuffer lower = EntryAudit.get(file.lowerBounds(), id);
    ByteBuffer upper = EntryAudit.get(file.upperBounds(), id);
    findings.count(Layouts.isShredded(stored) ? "shredded variant columns" : "variant columns");
    if (Layouts.isShredded(stored) && mayBeReadInBatches()) {
      findings.require(lower != null, "lacks the bound by which Spark knows a shredded file");
    }
    if (table.schema().accessorForField(id) == null) {
      findings.require(lower == null && upper == null, "has bounds inside a list or a map");
      return;
    }

    List<Variant> variants = read();
    long nulls = variants.stream().filter(variant -> variant == null).count();
    Long valueCount = EntryAudit.get(file.valueCounts(), id);
    Long nullCount = EntryAudit.get(file.nullValueCounts(), id);
    EntryAudit.checkCount("the value count", valueCount, variants.size(), false, findings);
    EntryAudit.checkCount("the null count", nullCount, nulls, false, findings);

    Map<String, List<VariantValue>> byPath = new HashMap<>();
    for (Variant variant : variants) {
      if (variant != null) {
        collect(variant.value(), List.of(), byPath);
      }
    }
    checkBounds(lower, -1, byPath);
    checkBounds(upper, 1, byPath);
  }

  /** Spark's vectorized reader fails on a shredded variant, and takes any file with no bound. */
  private boolean mayBeReadInBatches() {
    var mode = MetricsConfig.forTable(table).columnMode(table.schema().findColumnName(id));
    boolean hasBounds = mode != MetricsModes.None.get() && mode != MetricsModes.Counts.get();
    return hasBounds && table.schema().asStruct().field(id) != null;
  }

  private List<Variant> read() throws IOException {
    Schema schema = TypeUtil.select(table.schema(), Set.of(id));
    var accessor = schema.accessorForField(id);
    ReadBuilder<Record, Object> reader =
        FormatModelRegistry.readBuilder(
            file.format(), Record.class, table.io().newInputFile(file.location()));
    List<Variant> variants = new ArrayList<>();
    try (CloseableIterable<Record> records = reader.project(schema).build()) {
      records.forEach(record -> variants.add((Variant) accessor.get(record)));
    }
    return variants;
  }

  /** Notes each value under its JSON path. The elements of an array have the array's path. */
  private static void collect(
      VariantValue value, List<String> path, Map<String, List<VariantValue>> byPath) {
    if (value.type() == PhysicalType.ARRAY) {
      for (int at = 0; at < value.asArray().numElements(); at++) {
        collect(value.asArray().get(at), path, byPath);
      }
      return;
    }
    byPath.computeIfAbsent(PathUtil.toNormalizedPath(path), key -> new ArrayList<>()).add(value);
    if (value.type() == PhysicalType.OBJECT) {
      for (String name : value.asObject().fieldNames()) {
        List<String> longer = new ArrayList<>(path);
        longer.add(name);
        collect(value.asObject().get(name), longer, byPath);
      }
    }
  }

  /** `side` is -1 for the lower bounds and 1 for the upper. */
  private void checkBounds(ByteBuffer stated, int side, Map<String, List<VariantValue>> byPath) {
    if (stated == null) {
      return;
    }
    Variant decoded = Conversions.fromByteBuffer(Types.VariantType.get(), stated);
    VariantObject bounds = decoded.value().asObject();
    for (String path : bounds.fieldNames()) {
      findings.count("bounds of variants");
      VariantValue bound = bounds.get(path);
      String what = "the " + (side < 0 ? "lower" : "upper") + " bound of " + path;
      for (VariantValue value : byPath.getOrDefault(path, List.of())) {
        if (!admits(bound, side, value)) {
          findings.require(false, what + " rules out " + VariantJson.fromValue(value));
          break;
        }
      }
    }
  }

  /** A path whose values are of several types must have no bound. */
  private static boolean admits(VariantValue bound, int side, VariantValue value) {
    if (value.type() == PhysicalType.NULL) {
      return true;
    }
    if (kind(bound) != kind(value)) {
      return false;
    }
    Object content = value.asPrimitive().get();
    return Leaf.isNaN(content) || side * compare(bound.asPrimitive().get(), content) >= 0;
  }

  private static PhysicalType kind(VariantValue value) {
    return value.type() == PhysicalType.BOOLEAN_FALSE ? PhysicalType.BOOLEAN_TRUE : value.type();
  }

  @SuppressWarnings("unchecked")
  private static int compare(Object left, Object right) {
    if (left instanceof ByteBuffer bytes) {
      return Comparators.unsignedBytes().compare(bytes, (ByteBuffer) right);
    } else if (left instanceof String text) {
      return Comparators.charSequences().compare(text, (String) right);
    }
    return ((Comparable<Object>) left).compareTo(right);
  }
}
