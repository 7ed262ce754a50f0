package hadoop_gpu;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.LineRecordReader;

/** Part of a compressed file. Only LineRecordReader knows which lines it owns, so its lines are joined again. */
final class LineBlocks implements Blocks {
    static final String MAX_LINE_SETTING = "mapreduce.input.linerecordreader.line.maxlength";

    private final LineRecordReader lines;
    private final LongWritable position = new LongWritable();
    private final Text line = new BoundedText();
    private final byte[] terminator;
    private final int blockBytes;
    private long offset;
    private boolean hasLine;

    LineBlocks(JobConf job, FileSplit split, byte[] delimiter, int blockBytes) throws IOException {
        // With this setting the reader would drop long lines, which no other route does.
        JobConf settings = new JobConf(job);
        settings.unset(MAX_LINE_SETTING);
        lines = new LineRecordReader(settings, split, delimiter);
        terminator = delimiter == null ? new byte[] {'\n'} : delimiter;
        this.blockBytes = blockBytes;
        offset = split.getStart() == 0 ? 0 : -1;
        readLine();
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public boolean next(BytesWritable block) throws IOException {
        block.setSize(0);
        while (hasLine && (block.getLength() == 0 || block.getLength() + line.getLength() < blockBytes)) {
            int length = line.getLength();
            append(block, line.getBytes(), length);
            readLine();
            // A file's last record may end in part of a delimiter, and would be cut there if one were added.
            if (hasLine || length == 0 || terminator.length == 1) {
                append(block, terminator, terminator.length);
            }
        }
        offset = -1;
        return block.getLength() > 0;
    }

    private void readLine() throws IOException {
        try {
            hasLine = lines.next(position, line);
        } catch (UncheckedIOException error) {
            throw error.getCause();
        }
    }

    private static void append(BytesWritable block, byte[] data, int count) {
        int length = block.getLength();
        block.setSize(length + count);
        System.arraycopy(data, 0, block.getBytes(), length, count);
    }

    @Override
    public long filePosition() throws IOException {
        return lines.getPos();
    }

    @Override
    public void close() throws IOException {
        lines.close();
    }

    /** Stops an endless line before it fills the heap. */
    private static final class BoundedText extends Text {
        BoundedText() {}

        @Override
        public void append(byte[] data, int start, int count) {
            if (getLength() + count > MAX_RECORD_BYTES) {
                throw new UncheckedIOException(new IOException("a record" + TOO_LONG));
            }
            super.append(data, start, count);
        }
    }
}
