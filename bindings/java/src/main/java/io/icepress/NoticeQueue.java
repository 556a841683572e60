package io.icepress;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.iceberg.aws.AwsClientProperties;
import software.amazon.awssdk.auth.credentials.AwsCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProvider;
import software.amazon.awssdk.http.SdkHttpMethod;
import software.amazon.awssdk.http.SdkHttpRequest;
import software.amazon.awssdk.http.auth.aws.signer.AwsV4HttpSigner;
import software.amazon.awssdk.regions.providers.DefaultAwsRegionProviderChain;

/** The stack's SQS queue. iceberg-aws-bundle has credentials and a signer, but no SQS client. */
final class NoticeQueue {
  private static final Pattern REGION_IN_HOST = Pattern.compile("(?:^|\\.)([a-z]{2,}(?:-[a-z]+)+-\\d+)\\.");

  private final URI url;
  private final int timeoutMs;
  private final Map<String, String> properties;
  // Finding these can take requests, so it is left to the thread that sends.
  private AwsCredentialsProvider credentials;
  private String region;

  NoticeQueue(String url, int timeoutMs, Map<String, String> properties) {
    this.url = URI.create(url);
    this.timeoutMs = timeoutMs;
    this.properties = new HashMap<>(properties);
    if (this.url.getHost() == null || !url.matches("https?://.*")) {
      throw new IllegalArgumentException("the queue's URL must start with https://");
    }
  }

  void send(String table) throws IOException {
    String notice = new Json().put("version", 1).put("table", table).toString();
    byte[] body = new Json().put("QueueUrl", url.toString()).put("MessageBody", notice).toString().getBytes(UTF_8);
    SdkHttpRequest request = signed(body);
    HttpURLConnection connection = (HttpURLConnection) request.getUri().toURL().openConnection();
    try {
      connection.setConnectTimeout(timeoutMs);
      connection.setReadTimeout(timeoutMs);
      connection.setInstanceFollowRedirects(false);
      connection.setDoOutput(true);
      request.forEachHeader((name, values) -> connection.setRequestProperty(name, String.join(",", values)));
      try (OutputStream out = connection.getOutputStream()) {
        out.write(body);
      }
      if (connection.getResponseCode() != HttpURLConnection.HTTP_OK) {
        throw new IOException(url + " answered " + connection.getResponseCode() + " " + errorCode(connection));
      }
    } finally {
      connection.disconnect();
    }
  }

  private SdkHttpRequest signed(byte[] body) {
    if (credentials == null) {
      AwsClientProperties client = new AwsClientProperties(properties);
      region = region(url.getHost(), client.clientRegion());
      credentials = client.credentialsProvider(null, null, null);
    }
    AwsCredentials identity = credentials.resolveCredentials();
    SdkHttpRequest request =
        SdkHttpRequest.builder()
            .method(SdkHttpMethod.POST)
            .uri(url.resolve("/"))
            .putHeader("Content-Type", "application/x-amz-json-1.0")
            .putHeader("X-Amz-Target", "AmazonSQS.SendMessage")
            .build();
    return AwsV4HttpSigner.create()
        .sign(
            signing ->
                signing
                    .identity(identity)
                    .request(request)
                    .payload(() -> new ByteArrayInputStream(body))
                    .putProperty(AwsV4HttpSigner.SERVICE_SIGNING_NAME, "sqs")
                    .putProperty(AwsV4HttpSigner.REGION_NAME, region))
        .request();
  }

  /** The queue need not be in the writer's region. */
  static String region(String host, String configured) {
    Matcher named = REGION_IN_HOST.matcher(host);
    if (named.find()) {
      return named.group(1);
    }
    return configured != null ? configured : new DefaultAwsRegionProviderChain().getRegion().id();
  }

  /** Not the message: one about a wrong signature quotes the session token. */
  private static String errorCode(HttpURLConnection connection) throws IOException {
    try (InputStream error = connection.getErrorStream()) {
      String reply = error == null ? "" : new String(error.readNBytes(4096), UTF_8);
      Matcher code = Pattern.compile("\"__type\"\\s*:\\s*\"([^\"]*)\"").matcher(reply);
      return code.find() ? code.group(1) : "";
    }
  }
}
