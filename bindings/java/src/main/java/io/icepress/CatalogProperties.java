package io.icepress;

import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** Turns the properties of an Iceberg Java catalog into those of the native library. */
final class CatalogProperties {
  private static final Map<String, String> TYPES =
      Map.of(
          "org.apache.iceberg.aws.glue.GlueCatalog", "glue",
          "org.apache.iceberg.jdbc.JdbcCatalog", "jdbc",
          "org.apache.iceberg.rest.RESTCatalog", "rest");
  /** Under another identity, the same name could be another account's table. */
  private static final List<String> IDENTITIES =
      List.of("client.credentials-provider", "client.factory", "s3.client-factory-impl");
  private static final String ROLE_FACTORY = "org.apache.iceberg.aws.AssumeRoleAwsClientFactory";
  private static final Pattern SQL_URI =
      Pattern.compile("\\s*(jdbc|sqlite|postgres|postgresql)[:+]", Pattern.CASE_INSENSITIVE);
  private static final List<String> STORAGE_PREFIXES =
      List.of("s3.", "client.", "gcs.", "adls.", "ssl.");

  private CatalogProperties() {}

  /** Refuses what cannot be obeyed and must not be ignored. No message quotes a secret. */
  static Map<String, String> translate(Map<String, String> given) {
    Map<String, String> properties = new HashMap<>(Map.copyOf(given));
    String implementation = properties.remove("catalog-impl");
    if (implementation != null) {
      if (!TYPES.containsKey(implementation)) {
        throw unsupported("catalog-impl " + implementation + " is not a Glue, REST or JDBC catalog");
      }
      properties.putIfAbsent("type", TYPES.get(implementation));
    }
    // Java assumes the role only with this factory, and the native library always.
    boolean hasRoleFactory = properties.remove("client.factory", ROLE_FACTORY);
    if (hasRoleFactory != properties.containsKey("client.assume-role.arn")) {
      throw unsupported("give both client.assume-role.arn and client.factory=" + ROLE_FACTORY + ", or neither");
    }
    for (String key : IDENTITIES) {
      if (properties.containsKey(key)) {
        throw unsupported(
            "the catalog property " + key + " works only in Java: give icepress properties without it, and"
                + " credentials as client.* keys or in the usual AWS variables and profiles");
      }
    }
    String encryption = properties.getOrDefault("s3.sse.type", "none").toLowerCase(Locale.ROOT);
    if (!List.of("none", "s3", "kms").contains(encryption)) {
      throw unsupported("s3.sse.type must be none, s3 or kms");
    }
    // Java would use AWS's own KMS key, where the native library would leave it to the bucket.
    if (encryption.equals("kms") && properties.getOrDefault("s3.sse.key", "").isBlank()) {
      throw unsupported("s3.sse.type is kms, so s3.sse.key must name the key");
    }
    return properties;
  }

  /**
   * What another machine needs for a rewrite. A SQL catalog vends nothing, so it is left out: the
   * machine may be unable to reach it, and should not be sent the database's password.
   */
  static HashMap<String, String> forWorkers(Map<String, String> properties) {
    HashMap<String, String> kept = new HashMap<>(properties);
    if (SQL_URI.matcher(properties.getOrDefault("uri", "")).lookingAt()) {
      kept.keySet().removeIf(key -> STORAGE_PREFIXES.stream().noneMatch(key::startsWith));
    }
    return kept;
  }

  private static IcepressException unsupported(String message) {
    return new IcepressException(ErrorKind.UNSUPPORTED, message);
  }
}
