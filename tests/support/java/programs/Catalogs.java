import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.iceberg.jdbc.JdbcCatalog;

/** Opens a test warehouse. It also compiles against Iceberg 1.4. */
public final class Catalogs {
  // Without Hadoop's defaults, which Parquet would copy for each file that it opens.
  private static final Configuration HADOOP = new Configuration(false);

  static {
    HADOOP.set("fs.file.impl", PlainFileSystem.class.getName());
  }

  private Catalogs() {}

  public static JdbcCatalog open(String name, String database, String warehouse) {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(HADOOP);
    String uri = "jdbc:sqlite:" + database + "?busy_timeout=60000&synchronous=off";
    catalog.initialize(name, Map.of("uri", uri, "warehouse", warehouse, "clients", "1"));
    return catalog;
  }

  /** Without its native library, Hadoop starts a chmod process for each file that it writes. */
  public static final class PlainFileSystem extends RawLocalFileSystem {
    @Override
    public void setPermission(Path path, FsPermission permission) {}
  }
}
