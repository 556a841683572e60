package io.icepress;

import java.io.Serializable;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.Function;

/** A JSON object. It is our own so that the jar brings no library that could clash with an engine's. */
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

  Json object(String key) {
    return (Json) fields.get(key);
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
      map.forEach((key, item) -> members.add(write(key) + ":" + write(item)));
      return members.toString();
    }
    if (value instanceof Collection<?> collection) {
      StringJoiner items = new StringJoiner(",", "[", "]");
      collection.forEach(item -> items.add(write(item)));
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
        // Encoding half a surrogate pair would quietly make it a question mark, and so another name.
        quoted.append("\\u").append(HexFormat.of().toHexDigits(c));
      } else {
        quoted.append(c);
      }
    }
    return quoted.append('"').toString();
  }

  private static final class Parser {
    private final String text;
    private int at;

    Parser(String text) {
      this.text = text;
    }

    Object value() {
      if (take("{")) {
        Json object = new Json();
        for (; !take("}"); take(",")) {
          String key = (String) value();
          take(":");
          object.put(key, value());
        }
        return object;
      } else if (take("[")) {
        List<Object> items = new ArrayList<>();
        for (; !take("]"); take(",")) {
          items.add(value());
        }
        return items;
      } else if (take("\"")) {
        return restOfString();
      } else if (take("true")) {
        return true;
      } else if (take("false")) {
        return false;
      }
      return take("null") ? null : number();
    }

    private boolean take(String token) {
      while (text.charAt(at) <= ' ') {
        at++;
      }
      boolean found = text.startsWith(token, at);
      at += found ? token.length() : 0;
      return found;
    }

    private String restOfString() {
      StringBuilder read = new StringBuilder();
      for (char c = text.charAt(at++); c != '"'; c = text.charAt(at++)) {
        read.append(c == '\\' ? escaped() : c);
      }
      return read.toString();
    }

    private char escaped() {
      char c = text.charAt(at++);
      if (c != 'u') {
        return "\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(c));
      }
      at += 4;
      return (char) HexFormat.fromHexDigits(text, at - 4, at);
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
