import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.parquet.ParquetUtil;
import org.apache.iceberg.types.TypeUtil;

/** One commit of rows and deletes, each in new files, as an engine would make it. */
public final class Change {
  private final Table table;
  private final String branch;
  private final Snapshot base;
  private final List<DataFile> dataFiles = new ArrayList<>();
  private final List<DeleteFile> deleteFiles = new ArrayList<>();
  private final List<DeleteFile> replacedDeleteFiles = new ArrayList<>();
  private final Map<String, FileScanTask> targets = new HashMap<>();
  private FileFormat format = FileFormat.PARQUET;
  private Map<String, String> properties = Map.of();
  private JsonNode layouts;
  private PartitionSpec spec;

  public Change(Table table, String branch) {
    this.table = table;
    this.branch = branch;
    this.base = table.snapshot(branch);
    this.spec = table.spec();
  }

  public Change format(String name) {
    format = FileFormat.fromString(name);
    return this;
  }

  public Change spec(int id) {
    spec = table.specs().get(id);
    return this;
  }

  /** Settings for the file writers, which win over the table's. */
  public Change properties(Map<String, String> settings) {
    properties = Map.copyOf(settings);
    return this;
  }

  /**
   * Shreds variants as this JSON object says, whatever the table asks for. It has the names of
   * columns, each with one of `Layouts`. Java by itself shreds none that is inside another column.
   */
  public Change shredding(String layoutsByColumn) throws IOException {
    layouts = Json.parse(layoutsByColumn);
    return this;
  }

  /** The values of `id` in each partition, as JSON, for another writer to make a file of each. */
  public String idsByPartition(String rows) throws IOException {
    return Json.print(
        byPartition(rows).values().stream()
            .map(group -> group.stream().map(row -> row.get("id")).toList())
            .toList());
  }

  /** Adds another writer's Parquet file to the partition of `row`, with its footer's metrics. */
  public Change add(String location, String row) throws IOException {
    InputFile file = table.io().newInputFile(location);
    var entry = DataFiles.builder(spec).withInputFile(file).withFormat(FileFormat.PARQUET);
    entry.withMetrics(ParquetUtil.fileMetrics(file, MetricsConfig.forTable(table)));
    if (!spec.fields().isEmpty()) {
      entry.withPartition(byPartition("[" + row + "]").keySet().iterator().next());
    }
    dataFiles.add(entry.build());
    return this;
  }

  /** Writes one data file for each partition, without the columns named in `omitted`. */
  public Change insert(String rows, List<String> omitted) throws IOException {
    Schema whole = table.schema();
    Schema schema = omitted.isEmpty() ? whole : TypeUtil.selectNot(whole, Set.copyOf(ids(omitted)));
    for (var group : byPartition(rows).entrySet()) {
      StructLike partition = spec.fields().isEmpty() ? null : group.getKey();
      var writer = newDataWriter(schema, partition);
      try (writer) {
        group.getValue().forEach(row -> writer.write(Json.toRecord(schema.asStruct(), row)));
      }
      dataFiles.add(writer.toDataFile());
    }
    return this;
  }

  /** Writes one equality delete file for each partition. It holds the keys, or whole rows. */
  public Change deleteKeys(String rows, List<String> columns, boolean wholeRows)
      throws IOException {
    Schema schema = wholeRows ? table.schema() : table.schema().select(columns);
    int[] ids = ids(columns).stream().mapToInt(Integer::intValue).toArray();
    var factory = writers().equalityFieldIds(ids).equalityDeleteRowSchema(schema).build();
    for (var group : byPartition(rows).entrySet()) {
      StructLike partition = spec.fields().isEmpty() ? null : group.getKey();
      var writer = factory.newEqualityDeleteWriter(newFile(spec, partition), spec, partition);
      try (writer) {
        group.getValue().forEach(row -> writer.write(Json.toRecord(schema.asStruct(), row)));
      }
      deleteFiles.add(writer.toDeleteFile());
    }
    return this;
  }

  /**
   * Deletes by position the live rows with these values of `id`. Format version 3 gets vectors,
   * all in one Puffin file. Version 2 gets a file for each data file, or for each partition.
   */
  public Change deletePositions(String ids, boolean partitionWide) throws IOException {
    Set<Long> wanted = new HashSet<>();
    Json.parse(ids).forEach(id -> wanted.add(id.asLong()));
    Map<String, Set<Long>> positions = new TreeMap<>();
    Schema schema = TypeUtil.join(table.schema(), new Schema(MetadataColumns.ROW_POSITION));
    new Reader(table, base.snapshotId())
        .scan(
            schema,
            Expressions.alwaysTrue(),
            (task, row) -> {
              if (wanted.contains(((Number) row.getField("id")).longValue())) {
                String location = task.file().location();
                targets.put(location, task);
                positions.computeIfAbsent(location, key -> new TreeSet<>()).add(position(row));
              }
            });
    if (TableUtil.formatVersion(table) >= 3) {
      writeVectors(positions);
    } else {
      writePositionFiles(positions, partitionWide);
    }
    return this;
  }

  /** Deletes rows that this same change inserted, as Flink does for a key that it sees twice. */
  public Change deleteInserted(int file, long position) throws IOException {
    DataFile target = dataFiles.get(file);
    writePositionFile(target, Map.of(target.location(), Set.of(position)));
    return this;
  }

  /** Lets the commit land whatever happened since the rows were read. */
  public Change unvalidated() {
    targets.clear();
    return this;
  }

  /** Commits the removal of a whole data file, as a DELETE that matches all its rows does. */
  public void commitRemovalOf(String location) {
    table.newDelete().toBranch(branch).deleteFile(location).commit();
  }

  /** Position deletes are validated as Spark validates a MERGE. Equality deletes need nothing. */
  public void commit() {
    if (deleteFiles.isEmpty()) {
      AppendFiles append = table.newFastAppend().toBranch(branch);
      dataFiles.forEach(append::appendFile);
      append.commit();
      return;
    }
    RowDelta delta = table.newRowDelta().toBranch(branch);
    dataFiles.forEach(delta::addRows);
    deleteFiles.forEach(delta::addDeletes);
    replacedDeleteFiles.forEach(delta::removeDeletes);
    if (!targets.isEmpty()) {
      delta.validateFromSnapshot(base.snapshotId()).validateDataFilesExist(targets.keySet());
      delta.validateDeletedFiles().validateNoConflictingDeleteFiles();
    }
    delta.commit();
  }

  private void writeVectors(Map<String, Set<Long>> positions) throws IOException {
    var files = OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PUFFIN).build();
    var writer = new BaseDVFileWriter(files, this::earlierPositions);
    try (writer) {
      positions.forEach(
          (location, rows) -> {
            FileScanTask task = targets.get(location);
            rows.forEach(row -> writer.delete(location, row, task.spec(), task.partition()));
          });
    }
    deleteFiles.addAll(writer.result().deleteFiles());
    replacedDeleteFiles.addAll(writer.result().rewrittenDeleteFiles());
  }

  private PositionDeleteIndex earlierPositions(String location) {
    List<DeleteFile> earlier =
        targets.get(location).deletes().stream()
            .filter(file -> file.equalityFieldIds() == null)
            .toList();
    var loader = new BaseDeleteLoader(file -> table.io().newInputFile(file));
    return earlier.isEmpty() ? null : loader.loadPositionDeletes(earlier, location);
  }

  private void writePositionFiles(Map<String, Set<Long>> positions, boolean partitionWide)
      throws IOException {
    Map<Object, TreeMap<String, Set<Long>>> groups = new LinkedHashMap<>();
    positions.forEach(
        (location, rows) -> {
          FileScanTask task = targets.get(location);
          String partition = task.spec().specId() + task.spec().partitionToPath(task.partition());
          groups
              .computeIfAbsent(partitionWide ? partition : location, key -> new TreeMap<>())
              .put(location, rows);
        });
    for (TreeMap<String, Set<Long>> group : groups.values()) {
      writePositionFile(targets.get(group.firstKey()).file(), group);
    }
  }

  private void writePositionFile(DataFile beside, Map<String, Set<Long>> positions)
      throws IOException {
    PartitionSpec its = table.specs().get(beside.specId());
    StructLike partition = beside.partition();
    var writer = writers().build().newPositionDeleteWriter(newFile(its, partition), its, partition);
    PositionDelete<Record> delete = PositionDelete.create();
    try (writer) {
      positions.forEach((path, rows) -> rows.forEach(row -> writer.write(delete.set(path, row))));
    }
    deleteFiles.add(writer.toDeleteFile());
  }

  private Map<PartitionKey, List<JsonNode>> byPartition(String rows) throws IOException {
    Schema schema = table.schema();
    InternalRecordWrapper wrapper = new InternalRecordWrapper(schema.asStruct());
    PartitionKey key = new PartitionKey(spec, schema);
    Map<PartitionKey, List<JsonNode>> groups = new LinkedHashMap<>();
    for (JsonNode row : Json.parse(rows)) {
      key.partition(wrapper.wrap(Json.toRecord(schema.asStruct(), row)));
      groups.computeIfAbsent(key.copy(), copy -> new ArrayList<>()).add(row);
    }
    return groups;
  }

  private DataWriter<Record> newDataWriter(Schema schema, StructLike partition) throws IOException {
    EncryptedOutputFile file = newFile(spec, partition);
    if (layouts == null || format != FileFormat.PARQUET) {
      return writers().dataSchema(schema).build().newDataWriter(file, spec, partition);
    }
    return Parquet.writeData(file)
        .forTable(table)
        .schema(schema)
        .setAll(properties)
        .withSpec(spec)
        .withPartition(partition)
        .createWriterFunc(GenericParquetWriter::create)
        .variantShreddingFunc(
            (id, name) -> Layouts.toTypedValue(layouts.path(schema.findColumnName(id))))
        .build();
  }

  private GenericFileWriterFactory.Builder writers() {
    return new GenericFileWriterFactory.Builder(table)
        .writerProperties(properties)
        .dataFileFormat(format)
        .deleteFileFormat(format);
  }

  private EncryptedOutputFile newFile(PartitionSpec its, StructLike partition) {
    OutputFileFactory files = OutputFileFactory.builderFor(table, 0, 0).format(format).build();
    return its.isUnpartitioned() ? files.newOutputFile() : files.newOutputFile(its, partition);
  }

  private List<Integer> ids(List<String> columns) {
    return columns.stream().map(name -> table.schema().findField(name).fieldId()).toList();
  }

  private static long position(Record row) {
    return (Long) row.getField(MetadataColumns.ROW_POSITION.name());
  }
}
