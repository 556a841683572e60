import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.shaded.org.apache.parquet.ParquetReadOptions;
import org.apache.iceberg.shaded.org.apache.parquet.column.ColumnDescriptor;
import org.apache.iceberg.shaded.org.apache.parquet.conf.HadoopParquetConfiguration;
import org.apache.iceberg.shaded.org.apache.parquet.format.ColumnChunk;
import org.apache.iceberg.shaded.org.apache.parquet.format.FileMetaData;
import org.apache.iceberg.shaded.org.apache.parquet.format.RowGroup;
import org.apache.iceberg.shaded.org.apache.parquet.format.SchemaElement;
import org.apache.iceberg.shaded.org.apache.parquet.format.Util;
import org.apache.iceberg.shaded.org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.iceberg.shaded.org.apache.parquet.io.LocalInputFile;
import org.apache.iceberg.shaded.org.apache.parquet.schema.MessageType;

/** Decodes a Parquet file, and holds its footer, page indexes and bloom filters against it. */
public final class ParquetAudit {
  private static final Configuration HADOOP = new Configuration(false);

  /** One column, over all row groups. */
  record Column(Leaf leaf, List<ColumnChunk> chunks) {}

  final List<Column> columns = new ArrayList<>();
  final List<Long> groupOffsets = new ArrayList<>();
  private final byte[] bytes;
  private final FileMetaData footer;
  private final Set<ByteBuffer> unindexed;

  /** `unindexed` holds the inputs' chunks that had no column index. Their copies need none. */
  ParquetAudit(Path path, Set<ByteBuffer> unindexed, Findings findings) throws IOException {
    this.unindexed = unindexed;
    bytes = Files.readAllBytes(path);
    footer = footerOf(bytes);
    try (var reader = open(path)) {
      for (ColumnDescriptor column : reader.getFileMetaData().getSchema().getColumns()) {
        columns.add(new Column(new Leaf(column, new ArrayList<>()), new ArrayList<>()));
      }
      for (int group = 0; group < footer.row_groups.size(); group++) {
        checkGroup(reader, group, findings.in("row group " + group));
      }
    }
    findings.same("the row count", footer.num_rows, rows());
    findings.same("the count of column orders", footer.getColumn_ordersSize(), columns.size());
  }

  public static String of(String path) throws IOException {
    Findings findings = new Findings();
    new ParquetAudit(Path.of(path), Set.of(), findings);
    return findings.print();
  }

  /** The annotation of each spatial column as it is stored, with no default filled in, as JSON. */
  public static String spatialAnnotations(String path) throws IOException {
    Map<String, String> annotations = new HashMap<>();
    for (SchemaElement column : footerOf(Files.readAllBytes(Path.of(path))).schema) {
      var annotation = column.logicalType;
      if (annotation != null && (annotation.isSetGEOMETRY() || annotation.isSetGEOGRAPHY())) {
        annotations.put(String.valueOf(column.field_id), annotation.getFieldValue().toString());
      }
    }
    return Json.print(annotations);
  }

  static MessageType schemaOf(Path path) throws IOException {
    try (var reader = open(path)) {
      return reader.getFileMetaData().getSchema();
    }
  }

  static List<ByteBuffer> unindexedChunks(Path path) throws IOException {
    byte[] bytes = Files.readAllBytes(path);
    return footerOf(bytes).row_groups.stream()
        .flatMap(group -> group.columns.stream())
        .filter(chunk -> !chunk.isSetColumn_index_offset())
        .map(chunk -> contentOf(bytes, chunk))
        .toList();
  }

  private static ParquetFileReader open(Path path) throws IOException {
    var options = ParquetReadOptions.builder(new HadoopParquetConfiguration(HADOOP)).build();
    return ParquetFileReader.open(new LocalInputFile(path), options);
  }

  private static FileMetaData footerOf(byte[] bytes) throws IOException {
    int length = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).getInt(bytes.length - 8);
    int start = bytes.length - 8 - length;
    return Util.readFileMetaData(new ByteArrayInputStream(bytes, start, length));
  }

  private static ByteBuffer contentOf(byte[] bytes, ColumnChunk chunk) {
    int start = (int) ChunkAudit.firstByte(chunk);
    return ByteBuffer.wrap(bytes, start, (int) chunk.meta_data.total_compressed_size);
  }

  long rows() {
    return columns.get(0).leaf().rows();
  }

  private void checkGroup(ParquetFileReader reader, int number, Findings findings)
      throws IOException {
    RowGroup group = footer.row_groups.get(number);
    var seen = reader.getRowGroups().get(number).getColumns();
    long compressed = 0;
    long uncompressed = 0;
    findings.count("row groups");
    try (var pages = reader.readRowGroup(number)) {
      for (int at = 0; at < columns.size(); at++) {
        ColumnDescriptor column = columns.get(at).leaf().column();
        ColumnChunk chunk = group.columns.get(at);
        Findings here = findings.in(String.join(".", column.getPath()));
        Leaf leaf = Leaf.read(column, pages.getPageReader(column));
        here.same("the row count", group.num_rows, leaf.rows());
        boolean needsIndex = !unindexed.contains(contentOf(bytes, chunk));
        var bloom = reader.readBloomFilter(seen.get(at));
        new ChunkAudit(bytes, chunk, leaf, here).check(bloom, needsIndex);
        columns.get(at).leaf().cells().addAll(leaf.cells());
        columns.get(at).chunks().add(chunk);
        compressed += chunk.meta_data.total_compressed_size;
        uncompressed += chunk.meta_data.total_uncompressed_size;
      }
    }
    long start = ChunkAudit.firstByte(group.columns.get(0));
    groupOffsets.add(start);
    findings.same("the uncompressed size", group.total_byte_size, uncompressed);
    // A reader gives a row group to the split that holds its midpoint, by these two.
    if (group.isSetFile_offset()) {
      findings.same("the offset", group.file_offset, start);
    }
    if (group.isSetTotal_compressed_size()) {
      findings.same("the compressed size", group.total_compressed_size, compressed);
    }
    if (group.isSetOrdinal()) {
      findings.same("the ordinal", group.ordinal, number);
    }
  }
}
