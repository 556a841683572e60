import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.variants.Variant;

/**
 * Rows as JSON, in which they travel to and from Python without loss. Floats, decimals and times
 * are text, bytes are hexadecimal, and a map is a list of pairs. VariantJson spells variants.
 */
final class Json {
  private static final ObjectMapper MAPPER = new ObjectMapper();
  private static final HexFormat HEX = HexFormat.of();

  private Json() {}

  static JsonNode parse(String text) throws JsonProcessingException {
    return MAPPER.readTree(text);
  }

  static String print(Object value) throws JsonProcessingException {
    return MAPPER.writeValueAsString(value);
  }

  /** Fields that the node lacks are null, and those that the type lacks are ignored. */
  static Record toRecord(Types.StructType type, JsonNode node) {
    Record record = GenericRecord.create(type);
    for (Types.NestedField field : type.fields()) {
      record.setField(field.name(), toValue(field.type(), node.path(field.name())));
    }
    return record;
  }

  static Map<String, Object> fromRecord(Types.StructType type, Record record) {
    Map<String, Object> fields = new LinkedHashMap<>();
    for (Types.NestedField field : type.fields()) {
      fields.put(field.name(), fromValue(field.type(), record.getField(field.name())));
    }
    return fields;
  }

  /** Sorts the pairs of each map in a result of `fromRecord`, by the text of their keys. */
  static void sortMaps(Object value) {
    if (value instanceof Map<?, ?> struct) {
      struct.values().forEach(Json::sortMaps);
    } else if (value instanceof Object[] pair) {
      sortMaps(pair[1]);
    } else if (value instanceof List<?> items) {
      items.forEach(Json::sortMaps);
      if (!items.isEmpty() && items.get(0) instanceof Object[]) {
        items.sort(Comparator.comparing(pair -> ((Object[]) pair)[0].toString()));
      }
    }
  }

  private static Object toValue(Type type, JsonNode node) {
    if (node.isNull() || node.isMissingNode()) {
      return null;
    }
    String text = node.asText();
    return switch (type.typeId()) {
      case BOOLEAN -> node.asBoolean();
      case INTEGER -> Integer.valueOf(text);
      case LONG -> Long.valueOf(text);
      case FLOAT -> Float.valueOf(text);
      case DOUBLE -> Double.valueOf(text);
      case DECIMAL -> new BigDecimal(text).setScale(((Types.DecimalType) type).scale());
      case DATE -> LocalDate.parse(text);
      case TIME -> LocalTime.parse(text);
      case TIMESTAMP, TIMESTAMP_NANO ->
          text.endsWith("Z") ? OffsetDateTime.parse(text) : LocalDateTime.parse(text);
      case STRING -> text;
      case UUID -> UUID.fromString(text);
      case FIXED -> HEX.parseHex(text);
      case BINARY, GEOMETRY, GEOGRAPHY -> ByteBuffer.wrap(HEX.parseHex(text));
      case STRUCT -> toRecord(type.asStructType(), node);
      case LIST -> {
        List<Object> list = new ArrayList<>();
        node.forEach(element -> list.add(toValue(type.asListType().elementType(), element)));
        yield list;
      }
      case MAP -> {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (JsonNode pair : node) {
          map.put(
              toValue(type.asMapType().keyType(), pair.get(0)),
              toValue(type.asMapType().valueType(), pair.get(1)));
        }
        yield map;
      }
      case VARIANT -> VariantJson.toVariant(node);
      default -> throw new IllegalArgumentException("no value has the type " + type);
    };
  }

  private static Object fromValue(Type type, Object value) {
    if (value == null) {
      return null;
    }
    return switch (type.typeId()) {
      case BOOLEAN, INTEGER, LONG -> value;
      case FIXED, BINARY, GEOMETRY, GEOGRAPHY ->
          HEX.formatHex(
              value instanceof ByteBuffer bytes ? ByteBuffers.toByteArray(bytes) : (byte[]) value);
      case STRUCT -> fromRecord(type.asStructType(), (Record) value);
      case LIST ->
          ((List<?>) value)
              .stream().map(item -> fromValue(type.asListType().elementType(), item)).toList();
      case MAP -> {
        List<Object[]> pairs = new ArrayList<>();
        for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
          pairs.add(
              new Object[] {
                fromValue(type.asMapType().keyType(), entry.getKey()),
                fromValue(type.asMapType().valueType(), entry.getValue())
              });
        }
        yield pairs;
      }
      case VARIANT -> VariantJson.fromVariant((Variant) value);
      default -> value.toString();
    };
  }
}
