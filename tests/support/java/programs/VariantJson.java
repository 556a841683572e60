import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.variants.PhysicalType;
import org.apache.iceberg.variants.ShreddedObject;
import org.apache.iceberg.variants.ValueArray;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.VariantMetadata;
import org.apache.iceberg.variants.VariantValue;
import org.apache.iceberg.variants.Variants;

/**
 * Variants as JSON that keeps the exact type of each value inside them.
 *
 * <p>Objects, arrays, strings and booleans are JSON's own. Any other value is tagged with its type,
 * as in {"$int8": 7}, {"$decimal4": "1.50"} and {"$null": null}. Dates and times are numbers,
 * floats are text, and bytes are hexadecimal. On the way in, a bare null is a variant null, and a
 * bare number is an int64 or a double.
 */
final class VariantJson {
  private static final String TAG = "$";
  private static final HexFormat HEX = HexFormat.of();

  private VariantJson() {}

  static Variant toVariant(JsonNode node) {
    Set<String> names = new TreeSet<>();
    collectNames(node, names);
    VariantMetadata metadata = Variants.metadata(names);
    return Variant.of(metadata, toValue(metadata, node));
  }

  /** Goes by way of bytes, as Spark does. That fails if the metadata lacks a shredded name. */
  static Object fromVariant(Variant variant) {
    ByteBuffer bytes = Conversions.toByteBuffer(Types.VariantType.get(), variant);
    return fromValue(Variant.from(bytes).value());
  }

  static Object fromValue(VariantValue value) {
    return switch (value.type()) {
      case OBJECT -> {
        Map<String, Object> fields = new TreeMap<>();
        for (String name : value.asObject().fieldNames()) {
          // This is a binary search.
          VariantValue field = value.asObject().get(name);
          Objects.requireNonNull(field, "the fields of an object are out of order");
          if (fields.put(name, fromValue(field)) != null) {
            throw new IllegalArgumentException("an object has two fields named " + name);
          }
        }
        yield fields;
      }
      case ARRAY -> {
        List<Object> elements = new ArrayList<>();
        for (int at = 0; at < value.asArray().numElements(); at++) {
          elements.add(fromValue(value.asArray().get(at)));
        }
        yield elements;
      }
      case STRING, BOOLEAN_TRUE, BOOLEAN_FALSE -> value.asPrimitive().get();
      default -> {
        Map<String, Object> tagged = new TreeMap<>();
        tagged.put(TAG + value.type().name().toLowerCase(Locale.ROOT), content(value));
        yield tagged;
      }
    };
  }

  private static Object content(VariantValue primitive) {
    Object content = primitive.asPrimitive().get();
    return switch (primitive.type()) {
      case DECIMAL4, DECIMAL8, DECIMAL16 -> ((BigDecimal) content).toPlainString();
      case FLOAT, DOUBLE, UUID -> content.toString();
      case BINARY -> HEX.formatHex(ByteBuffers.toByteArray((ByteBuffer) content));
      default -> content;
    };
  }

  private static boolean isTagged(JsonNode node) {
    return node.isObject() && node.size() == 1 && node.fieldNames().next().startsWith(TAG);
  }

  private static void collectNames(JsonNode node, Set<String> names) {
    if (!isTagged(node)) {
      node.fieldNames().forEachRemaining(names::add);
      node.forEach(child -> collectNames(child, names));
    }
  }

  private static VariantValue toValue(VariantMetadata metadata, JsonNode node) {
    if (isTagged(node)) {
      String tag = node.fieldNames().next();
      String name = tag.substring(TAG.length()).toUpperCase(Locale.ROOT);
      return toPrimitive(PhysicalType.valueOf(name), node.get(tag).asText());
    }
    return switch (node.getNodeType()) {
      case OBJECT -> {
        ShreddedObject object = Variants.object(metadata);
        node.properties().forEach(e -> object.put(e.getKey(), toValue(metadata, e.getValue())));
        yield object;
      }
      case ARRAY -> {
        ValueArray array = Variants.array();
        node.forEach(element -> array.add(toValue(metadata, element)));
        yield array;
      }
      case NUMBER ->
          node.isIntegralNumber() ? Variants.of(node.asLong()) : Variants.of(node.asDouble());
      case BOOLEAN -> Variants.of(node.asBoolean());
      case STRING -> Variants.of(node.asText());
      default -> Variants.ofNull();
    };
  }

  private static VariantValue toPrimitive(PhysicalType type, String text) {
    Object content =
        switch (type) {
          case NULL -> null;
          case INT8 -> Byte.valueOf(text);
          case INT16 -> Short.valueOf(text);
          case INT32, DATE -> Integer.valueOf(text);
          case FLOAT -> Float.valueOf(text);
          case DOUBLE -> Double.valueOf(text);
          case DECIMAL4, DECIMAL8, DECIMAL16 -> new BigDecimal(text);
          case BINARY -> ByteBuffer.wrap(HEX.parseHex(text));
          case UUID -> UUID.fromString(text);
          default -> Long.valueOf(text);
        };
    return Variants.of(type, content);
  }
}
