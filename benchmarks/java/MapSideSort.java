import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.hadoop.io.WritableComparator;
import org.apache.hadoop.util.IndexedSortable;
import org.apache.hadoop.util.QuickSort;

/** Times the sorter and comparison of Hadoop's map-side sort on a file's lines, and prints the best seconds. */
public final class MapSideSort implements IndexedSortable {
  private final byte[] text;
  private final long[] spans;

  private MapSideSort(byte[] text, long[] spans) {
    this.text = text;
    this.spans = spans;
  }

  @Override
  public int compare(int i, int j) {
    long a = spans[i];
    long b = spans[j];
    return WritableComparator.compareBytes(text, (int) (a >> 32), (int) a, text, (int) (b >> 32), (int) b);
  }

  @Override
  public void swap(int i, int j) {
    long kept = spans[i];
    spans[i] = spans[j];
    spans[j] = kept;
  }

  public static void main(String[] arguments) throws Exception {
    byte[] text = Files.readAllBytes(Paths.get(arguments[0]));
    long[] spans = new long[text.length / 2];
    int count = 0;
    for (int at = 0, start = 0; at < text.length; at++) {
      if (text[at] == '\n') {
        spans[count++] = (long) start << 32 | at - start;
        start = at + 1;
      }
    }
    long best = Long.MAX_VALUE;
    for (int run = 0; run < 3; run++) {
      MapSideSort pairs = new MapSideSort(text, Arrays.copyOf(spans, count));
      long started = System.nanoTime();
      new QuickSort().sort(pairs, 0, count);
      best = Math.min(best, System.nanoTime() - started);
      for (int i = 1; i < count; i++) {
        if (pairs.compare(i - 1, i) > 0) {
          throw new IllegalStateException("not sorted at " + i);
        }
      }
    }
    System.out.println(best / 1e9);
  }
}
