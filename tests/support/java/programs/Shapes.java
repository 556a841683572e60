import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.iceberg.geospatial.GeospatialBound;
import org.apache.iceberg.shaded.org.apache.parquet.format.BoundingBox;
import org.apache.iceberg.shaded.org.apache.parquet.format.GeospatialStatistics;
import org.apache.iceberg.shaded.org.apache.parquet.io.api.Binary;
import org.apache.iceberg.shaded.org.apache.parquet.schema.LogicalTypeAnnotation.GeographyLogicalTypeAnnotation;
import org.apache.iceberg.shaded.org.apache.parquet.schema.LogicalTypeAnnotation.GeometryLogicalTypeAnnotation;
import org.apache.iceberg.types.EdgeAlgorithm;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;

/** The points in a stretch of a geometry or geography column, which any box of it must hold. */
final class Shapes {
  private static final String AXES = "xyzm";
  // How far the computed middle of a curved edge may be outside a box, in degrees.
  private static final double ROUNDING = 1e-9;

  /** `coordinates` are x, y, z and m, with NaN for any that the point lacks. */
  private record Point(double[] coordinates, double slack) {}

  private final List<Point> points = new ArrayList<>();
  private final Set<Integer> typeCodes = new TreeSet<>();
  private final boolean isGeography;
  private boolean hasUnknownValues;

  Shapes(Leaf leaf) {
    isGeography = typeOf(leaf) instanceof Types.GeographyType;
    for (Object value : leaf.values()) {
      try {
        typeCodes.add(readShape(((Binary) value).toByteBuffer()));
      } catch (BufferUnderflowException | IllegalArgumentException unknown) {
        hasUnknownValues = true;
      }
    }
  }

  static boolean isSpatial(Type type) {
    return type instanceof Types.GeometryType || type instanceof Types.GeographyType;
  }

  /** The Iceberg type that a column's annotation stands for, or null if that is not spatial. */
  static Type typeOf(Leaf leaf) {
    var annotation = leaf.column().getPrimitiveType().getLogicalTypeAnnotation();
    if (annotation instanceof GeometryLogicalTypeAnnotation geometry) {
      return Types.GeometryType.of(geometry.getCrs());
    } else if (annotation instanceof GeographyLogicalTypeAnnotation geography) {
      var edges = geography.getAlgorithm();
      return Types.GeographyType.of(
          geography.getCrs(), edges == null ? null : EdgeAlgorithm.fromName(edges.name()));
    }
    return null;
  }

  void checkStatistics(GeospatialStatistics stated, Findings findings) {
    if (stated.getGeospatial_typesSize() > 0) {
      boolean isComplete = !hasUnknownValues && stated.geospatial_types.containsAll(typeCodes);
      findings.require(isComplete, "the list of types lacks some of " + typeCodes);
    }
    if (stated.isSetBbox()) {
      BoundingBox box = stated.bbox;
      double[] lower = {box.xmin, box.ymin, Double.NaN, Double.NaN};
      double[] upper = {box.xmax, box.ymax, Double.NaN, Double.NaN};
      if (box.isSetZmin()) {
        lower[2] = box.zmin;
        upper[2] = box.zmax;
      }
      if (box.isSetMmin()) {
        lower[3] = box.mmin;
        upper[3] = box.mmax;
      }
      checkBox(lower, upper, true, findings);
    }
  }

  /** Checks the bounds in a manifest, where only a geography's box may cross the antimeridian. */
  void checkBounds(ByteBuffer lower, ByteBuffer upper, Findings findings) {
    if (lower == null && upper == null) {
      return;
    }
    if (findings.require(isCorner(lower) && isCorner(upper), "the bounds are not two points")) {
      checkBox(corner(lower), corner(upper), isGeography, findings);
    }
  }

  private static boolean isCorner(ByteBuffer bound) {
    return bound != null && Set.of(16, 24, 32).contains(bound.remaining());
  }

  private static double[] corner(ByteBuffer bytes) {
    var bound = GeospatialBound.fromByteBuffer(bytes.duplicate().order(ByteOrder.LITTLE_ENDIAN));
    return new double[] {bound.x(), bound.y(), bound.z(), bound.m()};
  }

  private void checkBox(double[] lower, double[] upper, boolean mayWrap, Findings findings) {
    findings.count("bounding boxes");
    findings.require(!hasUnknownValues, "has a box, although a value is not known WKB");
    for (int axis = 0; axis < AXES.length(); axis++) {
      boolean isLeftOut = axis >= 2 && Double.isNaN(lower[axis]) && Double.isNaN(upper[axis]);
      boolean wraps = mayWrap && axis == 0 && lower[axis] > upper[axis];
      for (Point point : isLeftOut ? List.<Point>of() : points) {
        double value = point.coordinates()[axis];
        boolean isAbove = value + point.slack() >= lower[axis];
        boolean isBelow = value - point.slack() <= upper[axis];
        boolean isInside = wraps ? isAbove || isBelow : isAbove && isBelow;
        if (!isInside && !Double.isNaN(value)) {
          findings.require(false, "the box rules out " + AXES.charAt(axis) + " = " + value);
          break;
        }
      }
    }
  }

  /** Reads ISO WKB, and gives its type code. The thousands tell whether it has z and m. */
  private int readShape(ByteBuffer wkb) {
    wkb.order(wkb.get() == 0 ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN);
    int code = wkb.getInt();
    int dimensions = code / 1000;
    int kind = code % 1000;
    if (code < 0 || dimensions > 3 || kind < 1 || kind > 7) {
      throw new IllegalArgumentException("unknown type code " + code);
    }
    if (kind <= 2) {
      readLine(wkb, dimensions, kind == 1 ? 1 : wkb.getInt());
      return code;
    }
    for (int parts = wkb.getInt(); parts > 0; parts--) {
      if (kind == 3) {
        readLine(wkb, dimensions, wkb.getInt());
      } else {
        readShape(wkb);
      }
    }
    return code;
  }

  private void readLine(ByteBuffer wkb, int dimensions, int length) {
    double[] previous = null;
    for (int at = 0; at < length; at++) {
      double x = wkb.getDouble();
      double y = wkb.getDouble();
      double z = dimensions % 2 == 1 ? wkb.getDouble() : Double.NaN;
      double m = dimensions >= 2 ? wkb.getDouble() : Double.NaN;
      double[] vertex = {x, y, z, m};
      points.add(new Point(vertex, 0));
      if (isGeography && previous != null) {
        points.add(new Point(middleOfArc(previous, vertex), ROUNDING));
      }
      previous = vertex;
    }
  }

  /** On a sphere. It can lie outside the box of the edge's two ends. */
  private static double[] middleOfArc(double[] from, double[] to) {
    double x = 0;
    double y = 0;
    double z = 0;
    for (double[] end : List.of(from, to)) {
      double longitude = Math.toRadians(end[0]);
      double latitude = Math.toRadians(end[1]);
      x += Math.cos(latitude) * Math.cos(longitude);
      y += Math.cos(latitude) * Math.sin(longitude);
      z += Math.sin(latitude);
    }
    double longitude = Math.toDegrees(Math.atan2(y, x));
    double latitude = Math.toDegrees(Math.atan2(z, Math.hypot(x, y)));
    return new double[] {longitude, latitude, Double.NaN, Double.NaN};
  }
}
