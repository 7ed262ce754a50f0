package hadoop_gpu;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.mapred.FileOutputFormat;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RecordWriter;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.util.Progressable;

/**
 * Writes files whose bytes the task has made, in the folder that Hadoop's committer publishes. A key is a file's path
 * inside the output, and a value more of its bytes. An empty value ends the file.
 */
public final class FilesOutputFormat extends FileOutputFormat<BinaryComparable, BinaryComparable> {
    @Override
    public RecordWriter<BinaryComparable, BinaryComparable> getRecordWriter(
            FileSystem ignored, JobConf job, String usualName, Progressable progress) {
        return new RecordWriter<BinaryComparable, BinaryComparable>() {
            private final Map<String, OutputStream> open = new HashMap<>();

            @Override
            public void write(BinaryComparable key, BinaryComparable value) throws IOException {
                String name = new String(key.getBytes(), 0, key.getLength(), StandardCharsets.UTF_8);
                if (!open.containsKey(name)) {
                    Path path = FileOutputFormat.getTaskOutputPath(job, name);
                    open.put(name, path.getFileSystem(job).create(path, progress));
                }
                if (value.getLength() == 0) {
                    open.remove(name).close();
                } else {
                    open.get(name).write(value.getBytes(), 0, value.getLength());
                }
            }

            @Override
            public void close(Reporter reporter) throws IOException {
                for (OutputStream file : open.values()) {
                    file.close();
                }
                if (!open.isEmpty()) {
                    throw new IOException("the task ended inside " + open.keySet().iterator().next());
                }
            }
        };
    }
}
