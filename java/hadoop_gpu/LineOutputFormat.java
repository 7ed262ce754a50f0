package hadoop_gpu;

import java.io.IOException;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RecordWriter;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.TextOutputFormat;
import org.apache.hadoop.util.Progressable;

/**
 * Writes keys and values as their own bytes, with no TAB before an empty value. So a line leaves unchanged,
 * and one key may carry many lines.
 */
public final class LineOutputFormat extends TextOutputFormat<BinaryComparable, BinaryComparable> {
  @Override
  public RecordWriter<BinaryComparable, BinaryComparable> getRecordWriter(
      FileSystem ignored, JobConf job, String name, Progressable progress) throws IOException {
    RecordWriter<BinaryComparable, BinaryComparable> lines = super.getRecordWriter(ignored, job, name, progress);
    return new RecordWriter<BinaryComparable, BinaryComparable>() {
      private final Text keyText = new Text();
      private final Text valueText = new Text();

      @Override
      public void write(BinaryComparable key, BinaryComparable value) throws IOException {
        lines.write(asText(key, keyText), value.getLength() == 0 ? null : asText(value, valueText));
      }

      @Override
      public void close(Reporter reporter) throws IOException {
        lines.close(reporter);
      }
    };
  }

  /** TextOutputFormat would print any other class in hexadecimal. */
  private static BinaryComparable asText(BinaryComparable bytes, Text spare) {
    if (bytes instanceof Text) {
      return bytes;
    }
    spare.set(bytes.getBytes(), 0, bytes.getLength());
    return spare;
  }
}
