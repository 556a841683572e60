import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.iceberg.shaded.org.apache.parquet.schema.GroupType;
import org.apache.iceberg.shaded.org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.iceberg.shaded.org.apache.parquet.schema.MessageTypeParser;
import org.apache.iceberg.shaded.org.apache.parquet.schema.PrimitiveType;
import org.apache.iceberg.shaded.org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.apache.iceberg.shaded.org.apache.parquet.schema.Type;
import org.apache.iceberg.shaded.org.apache.parquet.schema.Types;
import org.apache.iceberg.types.TypeUtil;

/**
 * The layouts of shredded variants as JSON. A primitive is the name of its variant type, such as
 * "int8" or "decimal4(9,2)". An object has the layout of each field, an array holds that of its
 * elements, and null stands for no `typed_value`.
 */
public final class Layouts {
  private static final String TYPED_VALUE = "typed_value";
  private static final Pattern DECIMAL = Pattern.compile("decimal(\\d+)\\((\\d+),(\\d+)\\)");
  private static final Map<String, PrimitiveType> PRIMITIVES =
      Map.ofEntries(
          primitive("boolean", "boolean", ""),
          primitive("int8", "int32", "(INTEGER(8,true))"),
          primitive("int16", "int32", "(INTEGER(16,true))"),
          primitive("int32", "int32", "(INTEGER(32,true))"),
          primitive("int64", "int64", "(INTEGER(64,true))"),
          primitive("float", "float", ""),
          primitive("double", "double", ""),
          primitive("date", "int32", "(DATE)"),
          primitive("time", "int64", "(TIME(MICROS,false))"),
          primitive("timestamptz", "int64", "(TIMESTAMP(MICROS,true))"),
          primitive("timestampntz", "int64", "(TIMESTAMP(MICROS,false))"),
          primitive("timestamptz_nanos", "int64", "(TIMESTAMP(NANOS,true))"),
          primitive("timestampntz_nanos", "int64", "(TIMESTAMP(NANOS,false))"),
          primitive("string", "binary", "(STRING)"),
          primitive("binary", "binary", ""),
          primitive("uuid", "fixed_len_byte_array(16)", "(UUID)"));

  private Layouts() {}

  /** The layout of the variant with this field id in a Parquet file. */
  public static String of(String path, int id) throws IOException {
    return Json.print(fromGroup(find(ParquetAudit.schemaOf(Path.of(path)), id)));
  }

  /** The group with this field id, or null. */
  static GroupType find(GroupType group, int id) {
    if (group.getId() != null && group.getId().intValue() == id) {
      return group;
    }
    for (Type field : group.getFields()) {
      GroupType found = field.isPrimitive() ? null : find(field.asGroupType(), id);
      if (found != null) {
        return found;
      }
    }
    return null;
  }

  static boolean isShredded(GroupType variant) {
    return variant.containsField(TYPED_VALUE);
  }

  /** The `typed_value` of a layout, or null if it has none. */
  static Type toTypedValue(JsonNode layout) {
    if (layout.isArray()) {
      return Types.optionalList().element(toGroup("element", layout.get(0))).named(TYPED_VALUE);
    } else if (layout.isObject()) {
      var object = Types.optionalGroup();
      layout.properties().forEach(e -> object.addField(toGroup(e.getKey(), e.getValue())));
      return object.named(TYPED_VALUE);
    }
    return layout.isTextual() ? toPrimitive(layout.asText()) : null;
  }

  private static GroupType toGroup(String name, JsonNode layout) {
    var group = Types.requiredGroup().optional(PrimitiveTypeName.BINARY).named("value");
    return (layout.isNull() ? group : group.addField(toTypedValue(layout))).named(name);
  }

  private static Type toPrimitive(String name) {
    Matcher decimal = DECIMAL.matcher(name);
    if (!decimal.matches()) {
      return PRIMITIVES.get(name);
    }
    int precision = Integer.parseInt(decimal.group(2));
    String stored =
        switch (decimal.group(1)) {
          case "4" -> "int32";
          case "8" -> "int64";
          default -> "fixed_len_byte_array(" + TypeUtil.decimalRequiredBytes(precision) + ")";
        };
    String annotation = "(DECIMAL(" + precision + "," + decimal.group(3) + "))";
    return primitive(name, stored, annotation).getValue();
  }

  private static Object fromGroup(GroupType group) {
    if (!isShredded(group)) {
      return null;
    }
    Type typed = group.getType(TYPED_VALUE);
    if (typed.isPrimitive()) {
      return fromPrimitive(typed.asPrimitiveType());
    }
    List<Type> children = typed.asGroupType().getFields();
    if (LogicalTypeAnnotation.listType().equals(typed.getLogicalTypeAnnotation())) {
      return new Object[] {fromGroup(children.get(0).asGroupType().getType(0).asGroupType())};
    }
    Map<String, Object> fields = new HashMap<>();
    children.forEach(field -> fields.put(field.getName(), fromGroup(field.asGroupType())));
    return fields;
  }

  private static String fromPrimitive(PrimitiveType type) {
    var annotation = type.getLogicalTypeAnnotation();
    PrimitiveTypeName stored = type.getPrimitiveTypeName();
    if (annotation instanceof LogicalTypeAnnotation.DecimalLogicalTypeAnnotation decimal) {
      int width =
          switch (stored) {
            case INT32 -> 4;
            case INT64 -> 8;
            default -> 16;
          };
      return "decimal" + width + "(" + decimal.getPrecision() + "," + decimal.getScale() + ")";
    }
    if (annotation == null && stored == PrimitiveTypeName.INT32) {
      return "int32";
    }
    if (annotation == null && stored == PrimitiveTypeName.INT64) {
      return "int64";
    }
    return PRIMITIVES.entrySet().stream()
        .filter(entry -> entry.getValue().equals(type))
        .map(Map.Entry::getKey)
        .findFirst()
        .orElse(type.toString());
  }

  private static Map.Entry<String, PrimitiveType> primitive(
      String name, String stored, String annotation) {
    String text = "message m { optional %s %s %s; }".formatted(stored, TYPED_VALUE, annotation);
    return Map.entry(name, MessageTypeParser.parseMessageType(text).getType(0).asPrimitiveType());
  }
}
