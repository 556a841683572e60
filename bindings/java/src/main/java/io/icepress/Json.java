package io.icepress;

import java.io.Serializable;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.StringJoiner;
import java.util.function.Function;

/**
 * A JSON object. It is our own so that the jar brings no library that could clash with an engine's.
 */
final class Json implements Serializable {
  private static final long serialVersionUID = 1L;

  private final LinkedHashMap<String, Object> fields = new LinkedHashMap<>();

  /** Reads what the native library wrote, which is well formed and not deeply nested. */
  static Json parse(String text) {
    return (Json) new Parser(text).value();
  }

  /** Takes null, text, numbers, booleans, and collections and maps of those. */
  Json put(String key, Object value) {
    fields.put(key, value);
    return this;
  }

  boolean has(String key) {
    return fields.get(key) != null;
  }

  String text(String key) {
    return (String) fields.get(key);
  }

  long number(String key) {
    return ((BigDecimal) fields.get(key)).longValue();
  }

  boolean flag(String key) {
    return (Boolean) fields.get(key);
  }

  /** Reads a snapshot's id, which is text since many parsers would round it. */
  OptionalLong optionalId(String key) {
    return has(key) ? OptionalLong.of(Long.parseLong(text(key))) : OptionalLong.empty();
  }

  /** Reads a time that is written as RFC 3339 text. */
  Optional<Instant> optionalTime(String key) {
    return Optional.ofNullable(text(key)).map(Instant::parse);
  }

  /** Reads a time that is written as milliseconds since 1970. */
  Optional<Instant> optionalTimeFromMillis(String key) {
    return has(key) ? Optional.of(Instant.ofEpochMilli(number(key))) : Optional.empty();
  }

  Json object(String key) {
    return (Json) fields.get(key);
  }

  Optional<Json> optionalObject(String key) {
    return Optional.ofNullable(object(key));
  }

  /** The fields whose values are objects, in order. */
  Map<String, Json> nestedObjects() {
    Map<String, Json> objects = new LinkedHashMap<>();
    for (Map.Entry<String, Object> field : fields.entrySet()) {
      if (field.getValue() instanceof Json object) {
        objects.put(field.getKey(), object);
      }
    }
    return objects;
  }

  List<String> texts(String key) {
    return items(key).stream().map(String.class::cast).toList();
  }

  <T> List<T> objects(String key, Function<Json, T> wrap) {
    return items(key).stream().map(Json.class::cast).map(wrap).toList();
  }

  private List<?> items(String key) {
    return has(key) ? (List<?>) fields.get(key) : List.of();
  }

  @Override
  public String toString() {
    return write(fields);
  }

  private static String write(Object value) {
    if (value instanceof Map<?, ?> map) {
      StringJoiner members = new StringJoiner(",", "{", "}");
      for (Map.Entry<?, ?> member : map.entrySet()) {
        members.add(write(member.getKey()) + ":" + write(member.getValue()));
      }
      return members.toString();
    }
    if (value instanceof Collection<?> collection) {
      StringJoiner items = new StringJoiner(",", "[", "]");
      for (Object item : collection) {
        items.add(write(item));
      }
      return items.toString();
    }
    return value instanceof String text ? quote(text) : String.valueOf(value);
  }

  private static String quote(String text) {
    StringBuilder quoted = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      if (c == '"' || c == '\\') {
        quoted.append('\\').append(c);
      } else if (c < ' ' || Character.isSurrogate(c)) {
        // Encoding half a surrogate pair would quietly make it a question mark, and so change a
        // name into another.
        quoted.append("\\u").append(HexFormat.of().toHexDigits(c));
      } else {
        quoted.append(c);
      }
    }
    return quoted.append('"').toString();
  }

  private static final class Parser {
    /** The letters that can follow a backslash, and at the same places what they stand for. */
    private static final String ESCAPE_LETTERS = "\"\\/bfnrt";
    private static final String ESCAPED_CHARACTERS = "\"\\/\b\f\n\r\t";
    private static final int UNICODE_ESCAPE_DIGITS = 4;

    private final String text;
    private int at;

    Parser(String text) {
      this.text = text;
    }

    Object value() {
      if (take("{")) {
        return restOfObject();
      }
      if (take("[")) {
        return restOfArray();
      }
      if (take("\"")) {
        return restOfString();
      }
      if (take("true")) {
        return true;
      }
      if (take("false")) {
        return false;
      }
      if (take("null")) {
        return null;
      }
      return number();
    }

    /** Moves past any white space, and then past the token if that comes next. */
    private boolean take(String token) {
      while (text.charAt(at) <= ' ') {
        at++;
      }
      if (!text.startsWith(token, at)) {
        return false;
      }
      at += token.length();
      return true;
    }

    private Json restOfObject() {
      Json object = new Json();
      while (!take("}")) {
        String key = (String) value();
        take(":");
        object.put(key, value());
        take(",");
      }
      return object;
    }

    private List<Object> restOfArray() {
      List<Object> items = new ArrayList<>();
      while (!take("]")) {
        items.add(value());
        take(",");
      }
      return items;
    }

    private String restOfString() {
      StringBuilder read = new StringBuilder();
      while (true) {
        char c = text.charAt(at++);
        if (c == '"') {
          return read.toString();
        }
        read.append(c == '\\' ? restOfEscape() : c);
      }
    }

    private char restOfEscape() {
      char letter = text.charAt(at++);
      if (letter != 'u') {
        return ESCAPED_CHARACTERS.charAt(ESCAPE_LETTERS.indexOf(letter));
      }
      int start = at;
      at += UNICODE_ESCAPE_DIGITS;
      return (char) HexFormat.fromHexDigits(text, start, at);
    }

    private BigDecimal number() {
      int start = at;
      while ("+-.0123456789eE".indexOf(text.charAt(at)) >= 0) {
        at++;
      }
      return new BigDecimal(text.substring(start, at));
    }
  }
}
