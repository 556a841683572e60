import com.fasterxml.jackson.core.JsonProcessingException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** The faults that an audit found, each with its place, and counts of what it looked at. */
record Findings(String place, List<String> faults, Map<String, Long> counts) {
  private static final int MAX_FAULTS = 20;

  Findings() {
    this("", new ArrayList<>(), new TreeMap<>());
  }

  Findings in(String part) {
    return new Findings(place + part + ": ", faults, counts);
  }

  void count(String what) {
    counts.merge(what, 1L, Long::sum);
  }

  boolean require(boolean holds, String fault) {
    if (!holds && faults.size() < MAX_FAULTS) {
      faults.add(place + fault);
    }
    return holds;
  }

  boolean same(String what, Object stated, Object real) {
    return Objects.equals(stated, real)
        || require(false, what + " is given as " + stated + ", but is " + real);
  }

  boolean same(String what, long stated, long real) {
    return same(what, (Object) stated, (Object) real);
  }

  String print() throws JsonProcessingException {
    return Json.print(Map.of("faults", faults, "counts", counts));
  }
}
