package io.icepress;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** The Rust library. A call runs on threads of its own, and its handle is harmless once stale. */
final class Native {
  private static boolean isLoaded;

  private Native() {}

  static native long start(byte[] utf8Request);

  /** The reply, or null if there is none yet. */
  static native byte[] await(long call, long millis);

  /** The bytes that are done, and all of them. */
  static native long[] progress(long call);

  static native void cancel(long call);

  static native void free(long call);

  /** Not a static initializer, whose second failure would no longer say why. */
  static synchronized void load() {
    if (isLoaded) {
      return;
    }
    String system = System.getProperty("os.name").split(" ")[0].toLowerCase(Locale.ROOT);
    String platform = system + "-" + System.getProperty("os.arch");
    String name = System.mapLibraryName("icepress_java");
    try (InputStream library = Native.class.getResourceAsStream("native/" + platform + "/" + name)) {
      if (library == null) {
        throw new IcepressException(
            ErrorKind.UNSUPPORTED,
            "this icepress jar has no native library for " + platform + ": build it on that platform");
      }
      loadCopy(library, name);
      isLoaded = true;
    } catch (IOException | UnsatisfiedLinkError e) {
      String advice = "java.io.tmpdir must be writable and allow execution, and the C library as new as the jar's";
      throw new IcepressException(ErrorKind.OTHER, "cannot load " + name + " (" + advice + "): " + e, null, e);
    }
  }

  /** Each class loader needs a file of its own. Only its owner can write a temporary file. */
  private static void loadCopy(InputStream library, String name) throws IOException {
    Path copy = Files.createTempFile(null, name).toAbsolutePath();
    try {
      try (OutputStream out = Files.newOutputStream(copy)) {
        library.transferTo(out);
      }
      System.load(copy.toString());
    } finally {
      if (!copy.toFile().delete()) {
        copy.toFile().deleteOnExit();
      }
    }
  }
}
