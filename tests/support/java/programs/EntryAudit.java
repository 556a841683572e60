import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Map;
import java.util.Set;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.MetricsModes;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.shaded.org.apache.parquet.format.ColumnChunk;
import org.apache.iceberg.shaded.org.apache.parquet.io.api.Binary;
import org.apache.iceberg.shaded.org.apache.parquet.schema.GroupType;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.BinaryUtil;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.UnicodeUtil;

/** Holds the manifest entry of a file in the table's current schema against the file's values. */
final class EntryAudit {
  private final Table table;
  private final ContentFile<?> file;
  private final Set<ByteBuffer> unindexed;
  private final Findings findings;

  EntryAudit(Table table, ContentFile<?> file, Set<ByteBuffer> unindexed, Findings findings) {
    this.table = table;
    this.file = file;
    this.unindexed = unindexed;
    this.findings = findings;
  }

  void check() throws IOException {
    Path path = Path.of(file.location().replaceFirst("^file:", ""));
    findings.same("the size", file.fileSizeInBytes(), Files.size(path));
    if (file instanceof DeleteFile vector && file.format() == FileFormat.PUFFIN) {
      findings.count("vectors");
      byte[] blob = new byte[vector.contentSizeInBytes().intValue()];
      ByteBuffer.wrap(Files.readAllBytes(path)).get(vector.contentOffset().intValue(), blob);
      long positions = PositionDeleteIndex.deserialize(blob, vector).cardinality();
      findings.same("the record count", file.recordCount(), positions);
      return;
    }
    findings.count(file instanceof DeleteFile ? "delete files" : "data files");
    ParquetAudit content = new ParquetAudit(path, unindexed, findings);
    findings.same("the record count", file.recordCount(), content.rows());
    // No reader splits a delete file.
    if (file.splitOffsets() != null || !(file instanceof DeleteFile)) {
      findings.same("the list of split offsets", file.splitOffsets(), content.groupOffsets);
    }
    for (ParquetAudit.Column column : content.columns) {
      var id = column.leaf().column().getPrimitiveType().getId();
      // The parts of a variant have no ids.
      if (id != null) {
        checkColumn(id.intValue(), column, findings.in("entry of field " + id));
      }
    }
    checkVariants(ParquetAudit.schemaOf(path));
  }

  private void checkVariants(GroupType stored) throws IOException {
    for (Types.NestedField field : TypeUtil.indexById(table.schema().asStruct()).values()) {
      int id = field.fieldId();
      GroupType group = Layouts.find(stored, id);
      if (field.type().isVariantType() && group != null) {
        new VariantAudit(table, file, id, findings.in("entry of field " + id)).check(group);
      }
    }
  }

  private void checkColumn(int id, ParquetAudit.Column column, Findings here) {
    Leaf leaf = column.leaf();
    String name = table.schema().findColumnName(id);
    Type type = name != null ? table.schema().findType(id) : metadataType(id);
    // Of a column that is not the table's, only what is stated must be true.
    var mode = name != null ? MetricsConfig.forTable(table).columnMode(name) : null;
    boolean isFlat = leaf.column().getMaxRepetitionLevel() == 0;
    boolean sized = mode != null && mode != MetricsModes.None.get();
    boolean counted = sized && isFlat;
    boolean isReal = type instanceof Types.FloatType || type instanceof Types.DoubleType;

    long size = column.chunks().stream().mapToLong(it -> it.meta_data.total_compressed_size).sum();
    checkCount("the column size", get(file.columnSizes(), id), size, sized, here);
    checkCount("the value count", get(file.valueCounts(), id), leaf.cells().size(), counted, here);
    checkCount("the null count", get(file.nullValueCounts(), id), leaf.nulls(), counted, here);
    checkCount(
        "the NaN count", get(file.nanValueCounts(), id), leaf.nans(), counted && isReal, here);

    if (Shapes.isSpatial(type)) {
      findings.count("spatial columns");
      // Java's types are equal even if their reference systems differ in case.
      here.same("the annotation", String.valueOf(Shapes.typeOf(leaf)), type.toString());
      new Shapes(leaf).checkBounds(get(file.lowerBounds(), id), get(file.upperBounds(), id), here);
      return;
    }

    int width = mode instanceof MetricsModes.Truncate cut ? cut.length() : Integer.MAX_VALUE;
    boolean bounded = counted && mode != MetricsModes.Counts.get() && !hasBothSigns(type, leaf);
    for (boolean upper : new boolean[] {false, true}) {
      ByteBuffer stated = get(upper ? file.upperBounds() : file.lowerBounds(), id);
      if (mode != null || stated != null) {
        ByteBuffer real = mode == null || bounded ? bound(type, leaf, upper, width) : null;
        if (!isSaferZero(type, stated, real, upper)) {
          here.same(upper ? "the upper bound" : "the lower bound", hex(stated), hex(real));
        }
        findings.count(stated == null ? "bounds left out" : "bounds");
      }
    }

    String bloom = TableProperties.PARQUET_BLOOM_FILTER_COLUMN_ENABLED_PREFIX + name;
    if ("true".equals(table.properties().get(bloom)) && !(type instanceof Types.BooleanType)) {
      for (ColumnChunk chunk : column.chunks()) {
        boolean isEmpty = chunk.meta_data.statistics.null_count == chunk.meta_data.num_values;
        here.require(isEmpty || chunk.meta_data.isSetBloom_filter_offset(), "lacks a bloom filter");
      }
    }
  }

  private static Type metadataType(int id) {
    boolean isPath = id == MetadataColumns.DELETE_FILE_PATH.fieldId();
    return isPath ? Types.StringType.get() : Types.LongType.get();
  }

  static void checkCount(String what, Long stated, long real, boolean due, Findings here) {
    if (due || stated != null) {
      here.same(what, stated, (Object) real);
    }
  }

  /** Java orders UUIDs as signed numbers, so no bounds of these suit it and other engines too. */
  private static boolean hasBothSigns(Type type, Leaf leaf) {
    if (!(type instanceof Types.UUIDType) || !(leaf.min() instanceof Binary min)) {
      return false;
    }
    return Leaf.signsDiffer(min, (Binary) leaf.max());
  }

  /** The bound as Java would write it, with -0.0 below 0.0. */
  private static ByteBuffer bound(Type type, Leaf leaf, boolean upper, int width) {
    var order = leaf.column().getPrimitiveType().comparator();
    var values = leaf.values().stream().filter(value -> !Leaf.isNaN(value));
    Object value = (upper ? values.max(order) : values.min(order)).orElse(null);
    if (value == null) {
      return null;
    } else if (type instanceof Types.DecimalType decimal) {
      BigInteger unscaled =
          value instanceof Binary bytes
              ? new BigInteger(bytes.getBytes())
              : BigInteger.valueOf(((Number) value).longValue());
      return Conversions.toByteBuffer(type, new BigDecimal(unscaled, decimal.scale()));
    } else if (type instanceof Types.StringType) {
      String text = ((Binary) value).toStringUsingUTF8();
      return Conversions.toByteBuffer(
          type,
          upper
              ? UnicodeUtil.truncateStringMax(text, width)
              : UnicodeUtil.truncateStringMin(text, width));
    } else if (type instanceof Types.BinaryType) {
      ByteBuffer bytes = ByteBuffer.wrap(((Binary) value).getBytes());
      return upper
          ? BinaryUtil.truncateBinaryMax(bytes, width)
          : BinaryUtil.truncateBinaryMin(bytes, width);
    }
    return value instanceof Binary bytes
        ? bytes.toByteBuffer()
        : Conversions.toByteBuffer(type, value);
  }

  /** Parquet's statistics give a zero the sign that covers both zeros. */
  private static boolean isSaferZero(Type type, ByteBuffer stated, ByteBuffer real, boolean upper) {
    return stated != null
        && real != null
        && (type instanceof Types.FloatType || type instanceof Types.DoubleType)
        && Conversions.<Number>fromByteBuffer(type, real).doubleValue() == 0
        && Double.valueOf(upper ? 0.0 : -0.0)
            .equals(Conversions.<Number>fromByteBuffer(type, stated).doubleValue());
  }

  static <T> T get(Map<Integer, T> metric, int id) {
    return metric == null ? null : metric.get(id);
  }

  private static String hex(ByteBuffer bytes) {
    return bytes == null ? null : "0x" + HexFormat.of().formatHex(ByteBuffers.toByteArray(bytes));
  }
}
