import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToIntFunction;
import java.util.zip.CRC32;
import org.apache.iceberg.shaded.org.apache.parquet.column.values.bloomfilter.BloomFilter;
import org.apache.iceberg.shaded.org.apache.parquet.format.BoundaryOrder;
import org.apache.iceberg.shaded.org.apache.parquet.format.ColumnChunk;
import org.apache.iceberg.shaded.org.apache.parquet.format.ColumnIndex;
import org.apache.iceberg.shaded.org.apache.parquet.format.ColumnMetaData;
import org.apache.iceberg.shaded.org.apache.parquet.format.Encoding;
import org.apache.iceberg.shaded.org.apache.parquet.format.OffsetIndex;
import org.apache.iceberg.shaded.org.apache.parquet.format.PageHeader;
import org.apache.iceberg.shaded.org.apache.parquet.format.PageLocation;
import org.apache.iceberg.shaded.org.apache.parquet.format.SizeStatistics;
import org.apache.iceberg.shaded.org.apache.parquet.format.Statistics;
import org.apache.iceberg.shaded.org.apache.parquet.format.Util;
import org.apache.iceberg.shaded.org.apache.parquet.io.api.Binary;
import org.apache.iceberg.shaded.org.apache.parquet.schema.LogicalTypeAnnotation;

/**
 * Holds all that a Parquet file says about one column chunk against its pages and their values. It
 * reads the Thrift structures as stored, since parquet-java's own view mends or hides bad ones.
 */
final class ChunkAudit {
  private record Page(long offset, long size, long firstRow, Leaf leaf) {}

  private final byte[] file;
  private final ColumnChunk chunk;
  private final ColumnMetaData stated;
  private final Leaf whole;
  private final Findings findings;
  private final List<Page> pages = new ArrayList<>();

  ChunkAudit(byte[] file, ColumnChunk chunk, Leaf whole, Findings findings) {
    this.file = file;
    this.chunk = chunk;
    this.stated = chunk.meta_data;
    this.whole = whole;
    this.findings = findings;
  }

  static long firstByte(ColumnChunk chunk) {
    ColumnMetaData stated = chunk.meta_data;
    return stated.dictionary_page_offset > 0
        ? stated.dictionary_page_offset
        : stated.data_page_offset;
  }

  void check(BloomFilter bloom, boolean needsIndex) throws IOException {
    findings.count("chunks");
    walkPages();
    if (findings.require(stated.isSetStatistics(), "lacks statistics")) {
      Statistics statistics = stated.statistics;
      boolean bounded = statistics.isSetMin_value() && statistics.isSetMax_value();
      findings.require(statistics.isSetNull_count(), "lacks a null count");
      findings.require(bounded || whole.min() == null || mayLackBounds(), "lacks bounds");
      checkStatistics(statistics, whole, findings.in("statistics"));
    }
    if (stated.isSetGeospatial_statistics()) {
      new Shapes(whole).checkStatistics(stated.geospatial_statistics, findings);
    }
    if (stated.isSetSize_statistics()) {
      checkSizes(stated.size_statistics);
    }
    if (findings.require(chunk.isSetOffset_index_offset(), "lacks an offset index")) {
      var bytes = slice(chunk.offset_index_offset, chunk.offset_index_length);
      checkOffsets(Util.readOffsetIndex(bytes), findings.in("offset index"));
    }
    if (chunk.isSetColumn_index_offset()) {
      var bytes = slice(chunk.column_index_offset, chunk.column_index_length);
      checkIndex(Util.readColumnIndex(bytes), findings.in("column index"));
    } else if (needsIndex) {
      findings.require(mayLackBounds(), "lacks a column index");
    } else {
      findings.count("chunks copied without a column index");
    }
    if (stated.isSetBloom_filter_offset()) {
      checkBloom(bloom);
    }
  }

  private void walkPages() throws IOException {
    long offset = firstByte(chunk);
    long end = offset + stated.total_compressed_size;
    long uncompressed = 0;
    long rows = 0;
    int cells = 0;
    Map<String, Integer> encodings = new HashMap<>();
    while (offset < end) {
      var bytes = slice(offset, end - offset);
      PageHeader header = Util.readPageHeader(bytes);
      long headerSize = end - offset - bytes.available();
      long size = headerSize + header.compressed_page_size;
      Findings here = findings.in("page at " + offset);
      if (header.isSetCrc()) {
        CRC32 checksum = new CRC32();
        checksum.update(bytes.readNBytes(header.compressed_page_size));
        here.same("the checksum", header.crc, (int) checksum.getValue());
      }
      if (!header.isSetDictionary_page_header()) {
        Leaf leaf = checkDataPage(header, cells, here);
        pages.add(new Page(offset, size, rows, leaf));
        cells += leaf.cells().size();
        rows += leaf.rows();
      }
      Encoding encoding = encoding(header);
      here.require(stated.encodings.contains(encoding), "the footer omits " + encoding);
      encodings.merge(header.isSetDictionary_page_header() + " " + encoding, 1, Integer::sum);
      findings.count("pages: " + header.type + " " + encoding);
      uncompressed += headerSize + header.uncompressed_page_size;
      offset += size;
    }
    findings.same("the chunk's end", end, offset);
    findings.same("the value count", stated.num_values, cells);
    findings.same("the uncompressed size", stated.total_uncompressed_size, uncompressed);
    findings.same("the first data page", stated.data_page_offset, pages.get(0).offset());
    if (stated.isSetEncoding_stats()) {
      // By these a reader decides that the dictionary holds every value, and filters on it.
      Map<String, Integer> listed = new HashMap<>();
      for (var entry : stated.encoding_stats) {
        boolean isDictionary = entry.page_type.name().equals("DICTIONARY_PAGE");
        listed.merge(isDictionary + " " + entry.encoding, entry.count, Integer::sum);
      }
      findings.same("the count of pages by encoding", listed, encodings);
    }
  }

  private Leaf checkDataPage(PageHeader header, int start, Findings here) {
    var first = header.data_page_header;
    var second = header.data_page_header_v2;
    Leaf leaf = whole.slice(start, first != null ? first.num_values : second.num_values);
    here.require(leaf.cells().get(0).repetition() == 0, "starts inside a row");
    if (second != null) {
      here.same("the null count", second.num_nulls, leaf.nulls());
      here.same("the row count", second.num_rows, leaf.rows());
    }
    Statistics statistics = first != null ? first.statistics : second.statistics;
    if (statistics != null) {
      checkStatistics(statistics, leaf, here);
    }
    return leaf;
  }

  private static Encoding encoding(PageHeader header) {
    return switch (header.type) {
      case DICTIONARY_PAGE -> header.dictionary_page_header.encoding;
      case DATA_PAGE -> header.data_page_header.encoding;
      default -> header.data_page_header_v2.encoding;
    };
  }

  /** Of shapes, beside a NaN, among UUIDs of both signs, and with no short upper bound. */
  private boolean mayLackBounds() {
    if (Shapes.typeOf(whole) != null) {
      return true;
    }
    if (!(whole.max() instanceof Binary max)) {
      return whole.nans() > 0;
    }
    var type = whole.column().getPrimitiveType().getLogicalTypeAnnotation();
    if (LogicalTypeAnnotation.uuidType().equals(type)) {
      return whole.values().stream().anyMatch(value -> Leaf.signsDiffer((Binary) value, max));
    }
    return whole.values().stream()
        .map(value -> ((Binary) value).getBytes())
        .anyMatch(bytes -> bytes.length > 64 && (bytes[0] & 0xFF) >= 0xF4);
  }

  private static void checkStatistics(Statistics statistics, Leaf leaf, Findings here) {
    if (statistics.isSetNull_count()) {
      here.same("the null count", statistics.null_count, leaf.nulls());
    }
    if (statistics.isSetDistinct_count()) {
      long distinct = leaf.values().stream().distinct().count();
      here.same("the distinct count", statistics.distinct_count, distinct);
    }
    checkBound(statistics.min_value, -1, statistics.is_min_value_exact, leaf, here);
    checkBound(statistics.max_value, 1, statistics.is_max_value_exact, leaf, here);
    checkBound(statistics.min, -1, false, leaf, here);
    checkBound(statistics.max, 1, false, leaf, here);
  }

  /** `side` is -1 for a lower bound and 1 for an upper. Only text and bytes may be cut short. */
  private static void checkBound(
      ByteBuffer bytes, int side, boolean exact, Leaf leaf, Findings here) {
    if (bytes == null) {
      return;
    }
    Object bound = leaf.decode(bytes);
    Object real = side < 0 ? leaf.min() : leaf.max();
    String what = side < 0 ? "the min" : "the max";
    if (Shapes.typeOf(leaf) != null) {
      here.require(false, what + " is given, but shapes have no order");
    } else if (Leaf.isNaN(bound)) {
      // Readers must ignore it.
      here.require(leaf.nans() > 0, what + " is NaN, and no value is");
    } else if (here.require(real != null, what + " is given where there is no value")) {
      int beyond = side * leaf.compare(bound, real);
      boolean mayBeCut = !exact && real instanceof Binary value && value.length() > 16;
      if (beyond < 0 || beyond > 0 && !mayBeCut) {
        here.same(what, bound, real);
      }
    }
  }

  private void checkSizes(SizeStatistics sizes) {
    if (sizes.isSetUnencoded_byte_array_data_bytes()) {
      long length = sizes.unencoded_byte_array_data_bytes;
      findings.same("the length of all values", length, bytes(whole));
    }
    checkLevels(sizes.repetition_level_histogram, sizes.definition_level_histogram, List.of(whole));
  }

  private void checkOffsets(OffsetIndex index, Findings here) {
    List<PageLocation> real =
        pages.stream()
            .map(page -> new PageLocation(page.offset(), (int) page.size(), page.firstRow()))
            .toList();
    here.same("the list of pages", index.page_locations, real);
    if (index.isSetUnencoded_byte_array_data_bytes()) {
      List<Long> lengths = pages.stream().map(page -> bytes(page.leaf())).toList();
      here.same("the length of all values", index.unencoded_byte_array_data_bytes, lengths);
    }
  }

  private void checkIndex(ColumnIndex index, Findings here) {
    for (List<?> list : List.of(index.null_pages, index.min_values, index.max_values)) {
      if (!here.same("the page count", list.size(), pages.size())) {
        return;
      }
    }
    List<Leaf> leaves = pages.stream().map(Page::leaf).toList();
    List<Long> nulls = leaves.stream().map(Leaf::nulls).toList();
    here.same("the list of null counts", index.null_counts, nulls);
    checkLevels(index.repetition_level_histograms, index.definition_level_histograms, leaves);
    int previous = -1;
    for (int at = 0; at < pages.size(); at++) {
      Leaf leaf = leaves.get(at);
      Findings page = here.in("page " + at);
      findings.count("indexed pages");
      page.same("being all null", index.null_pages.get(at), leaf.values().isEmpty());
      if (index.null_pages.get(at)) {
        continue;
      }
      checkBound(index.min_values.get(at), -1, false, leaf, page);
      checkBound(index.max_values.get(at), 1, false, leaf, page);
      if (previous >= 0 && index.boundary_order != BoundaryOrder.UNORDERED) {
        int sign = index.boundary_order == BoundaryOrder.ASCENDING ? 1 : -1;
        for (List<ByteBuffer> side : List.of(index.min_values, index.max_values)) {
          int step = leaf.compare(leaf.decode(side.get(at)), leaf.decode(side.get(previous)));
          page.require(sign * step >= 0, "the boundary order is not " + index.boundary_order);
        }
      }
      previous = at;
    }
  }

  private void checkLevels(List<Long> repetitions, List<Long> definitions, List<Leaf> leaves) {
    var column = whole.column();
    checkHistogram(repetitions, leaves, column.getMaxRepetitionLevel(), Leaf.Cell::repetition);
    checkHistogram(definitions, leaves, column.getMaxDefinitionLevel(), Leaf.Cell::definition);
  }

  private void checkHistogram(
      List<Long> histogram, List<Leaf> leaves, int highest, ToIntFunction<Leaf.Cell> level) {
    if (histogram == null || histogram.isEmpty()) {
      return;
    }
    List<Long> real = new ArrayList<>();
    for (Leaf leaf : leaves) {
      long[] counts = new long[highest + 1];
      leaf.cells().forEach(cell -> counts[level.applyAsInt(cell)]++);
      Arrays.stream(counts).forEach(real::add);
    }
    findings.same("a histogram of levels", histogram, real);
  }

  private void checkBloom(BloomFilter bloom) {
    findings.count("bloom filters");
    if (findings.require(bloom != null, "the bloom filter cannot be read")) {
      whole.values().stream()
          .filter(value -> !(value instanceof Boolean) && !bloom.findHash(bloom.hash(value)))
          .findFirst()
          .ifPresent(value -> findings.require(false, "the bloom filter rules out " + value));
    }
  }

  private static long bytes(Leaf leaf) {
    return leaf.values().stream().mapToLong(value -> ((Binary) value).length()).sum();
  }

  private ByteArrayInputStream slice(long offset, long length) {
    return new ByteArrayInputStream(file, (int) offset, (int) length);
  }
}
