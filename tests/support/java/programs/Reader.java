import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.DeleteFilter;
import org.apache.iceberg.data.DeleteLoader;
import org.apache.iceberg.data.IdentityPartitionConverters;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.DeleteCounter;
import org.apache.iceberg.expressions.Evaluator;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.formats.ReadBuilder;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.relocated.com.google.common.hash.Hashing;
import org.apache.iceberg.relocated.com.google.common.util.concurrent.MoreExecutors;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ContentFileUtil;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.util.PartitionUtil;
import org.apache.iceberg.util.ScanTaskUtil;

/**
 * Reads one snapshot, in the table's current schema, with Iceberg's own planner, file readers and
 * delete filter. IcebergGenerics would leave out name mappings and dropped key columns.
 */
public final class Reader {
  private final Table table;
  private final Snapshot snapshot;
  private boolean sortsMaps;

  public Reader(Table table, long snapshotId) {
    this.table = table;
    this.snapshot = Objects.requireNonNull(table.snapshot(snapshotId), "no such snapshot");
  }

  /** Gives the pairs of each map in one order. Java's ORC reader does not keep the stored one. */
  public Reader sortingMaps() {
    sortsMaps = true;
    return this;
  }

  /** The live rows as JSON, with their lineage on format version 3. */
  public String rows() throws IOException {
    return Json.print(liveRows());
  }

  /** The count and a hash of those rows, in any order. It is far cheaper to hand to Python. */
  public String digest() throws IOException {
    List<Object> rows = liveRows();
    long sum = 0;
    for (Object row : rows) {
      sum += Hashing.murmur3_128().hashUnencodedChars(Json.print(row)).asLong();
    }
    return rows.size() + " rows, hash " + Long.toHexString(sum);
  }

  private List<Object> liveRows() throws IOException {
    boolean lineage = TableUtil.supportsRowLineage(table);
    Schema schema = lineage ? MetadataColumns.schemaWithRowLineage(table.schema()) : table.schema();
    List<Object> rows = new ArrayList<>();
    scan(
        schema,
        Expressions.alwaysTrue(),
        (task, record) -> rows.add(Json.fromRecord(schema.asStruct(), record)));
    if (sortsMaps) {
      rows.forEach(Json::sortMaps);
    }
    return rows;
  }

  /** The `id` of each live row that a filtered scan finds, as JSON. */
  public String idsWhere(Expression filter) throws IOException {
    List<Object> ids = new ArrayList<>();
    scan(table.schema(), filter, (task, record) -> ids.add(record.getField("id")));
    return Json.print(ids);
  }

  /** The live data and delete files as JSON. */
  public String files() throws IOException {
    List<Object> files = new ArrayList<>();
    for (ManifestFile manifest : snapshot.dataManifests(table.io())) {
      try (var entries = ManifestFiles.read(manifest, table.io(), table.specs())) {
        entries.forEach(file -> files.add(describe(file)));
      }
    }
    for (ManifestFile manifest : snapshot.deleteManifests(table.io())) {
      try (var entries = ManifestFiles.readDeleteManifest(manifest, table.io(), table.specs())) {
        entries.forEach(file -> files.add(describe(file)));
      }
    }
    return Json.print(files);
  }

  /** The rows that an incremental read finds after an earlier snapshot, up to this one. */
  public long rowsAppendedSince(long earlier) throws IOException {
    var scan = table.newIncrementalAppendScan().fromSnapshotExclusive(earlier);
    long rows = 0;
    try (var tasks = scan.toSnapshot(snapshot.snapshotId()).planFiles()) {
      for (FileScanTask task : tasks) {
        rows += task.file().recordCount();
      }
    }
    return rows;
  }

  List<FileScanTask> tasks(Expression filter) throws IOException {
    List<FileScanTask> tasks = new ArrayList<>();
    var scan = table.newScan().useSnapshot(snapshot.snapshotId()).filter(filter);
    try (var planned = scan.includeColumnStats().planFiles()) {
      planned.forEach(tasks::add);
    }
    return tasks;
  }

  void scan(Schema schema, Expression filter, BiConsumer<FileScanTask, Record> consumer)
      throws IOException {
    DeleteLoader loader = new CachingLoader();
    for (FileScanTask task : tasks(filter)) {
      Deletes deletes = new Deletes(task, schema, loader);
      Evaluator matches = new Evaluator(deletes.requiredSchema().asStruct(), filter);
      var reader =
          open(task, deletes.requiredSchema())
              .idToConstant(PartitionUtil.constantsMap(task, Reader::fromPartition))
              .filter(task.residual());
      try (CloseableIterable<Record> records = deletes.filter(reader.build())) {
        for (Record record : records) {
          if (matches.eval(deletes.asStructLike(record))) {
            consumer.accept(task, record);
          }
        }
      }
    }
  }

  /** Opens a file as it is stored: no deletes, and no values from its partition. */
  ReadBuilder<Record, Object> open(FileScanTask task, Schema schema) {
    InputFile file = table.io().newInputFile(task.file());
    ReadBuilder<Record, Object> reader =
        FormatModelRegistry.readBuilder(task.file().format(), Record.class, file);
    String mapping = table.properties().get(TableProperties.DEFAULT_NAME_MAPPING);
    if (mapping != null) {
      reader.withNameMapping(NameMappingParser.fromJson(mapping));
    }
    return reader.project(schema).split(task.start(), task.length());
  }

  /** Iceberg's converter leaves a time in nanoseconds as a number. */
  private static Object fromPartition(Type type, Object value) {
    if (type instanceof Types.TimestampNanoType time && value instanceof Long nanos) {
      return time.shouldAdjustToUTC()
          ? DateTimeUtil.timestamptzFromNanos(nanos)
          : DateTimeUtil.timestampFromNanos(nanos);
    }
    return IdentityPartitionConverters.convertConstant(type, value);
  }

  private Map<String, Object> describe(ContentFile<?> file) {
    Map<String, Object> fields = new HashMap<>();
    fields.put("kind", file.content().name().toLowerCase());
    fields.put("location", file.location());
    fields.put("format", file.format().name().toLowerCase());
    fields.put("spec_id", file.specId());
    fields.put("partition", table.specs().get(file.specId()).partitionToPath(file.partition()));
    fields.put("records", file.recordCount());
    fields.put("size", ScanTaskUtil.contentSizeInBytes(file));
    fields.put("sequence_number", file.dataSequenceNumber());
    fields.put("file_sequence_number", file.fileSequenceNumber());
    if (file instanceof DeleteFile delete) {
      fields.put("target", ContentFileUtil.referencedDataFileLocation(delete));
    }
    return fields;
  }

  /** Finds an equality key in any schema. Its old name may have been given to another column. */
  private Types.NestedField keyField(int id) {
    return table.schemas().values().stream()
        .map(schema -> schema.findField(id))
        .filter(Objects::nonNull)
        .map(field -> Types.NestedField.from(field).withName("key_" + id).asOptional().build())
        .reduce((older, newer) -> newer)
        .orElse(null);
  }

  /** Reads a delete file once in a scan, as Spark does, however many data files it applies to. */
  private final class CachingLoader extends BaseDeleteLoader {
    private final Map<String, Object> loaded = new HashMap<>();

    CachingLoader() {
      super(file -> table.io().newInputFile(file), MoreExecutors.newDirectExecutorService());
    }

    @Override
    protected boolean canCache(long size) {
      return true;
    }

    @Override
    @SuppressWarnings("unchecked")
    protected <V> V getOrLoad(String key, Supplier<V> load, long size) {
      return (V) loaded.computeIfAbsent(key, absent -> load.get());
    }
  }

  private final class Deletes extends DeleteFilter<Record> {
    private final InternalRecordWrapper wrapper;
    private final DeleteLoader loader;

    Deletes(FileScanTask task, Schema schema, DeleteLoader loader) {
      super(
          task.file().location(),
          task.deletes(),
          Reader.this::keyField,
          schema,
          new DeleteCounter(),
          true);
      wrapper = new InternalRecordWrapper(requiredSchema().asStruct());
      this.loader = loader;
    }

    @Override
    protected DeleteLoader newDeleteLoader() {
      return loader;
    }

    @Override
    protected StructLike asStructLike(Record record) {
      return wrapper.wrap(record);
    }

    @Override
    protected InputFile getInputFile(String location) {
      return table.io().newInputFile(location);
    }
  }
}
