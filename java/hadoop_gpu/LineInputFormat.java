package hadoop_gpu;

import java.io.ByteArrayInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.LineRecordReader;
import org.apache.hadoop.mapred.RecordReader;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.TextInputFormat;

/**
 * TextInputFormat with the checks that the other routes make. For a file that Hadoop cannot decompress as its name
 * says, the only record is an empty one with the key -1, and the task must read the file itself.
 */
public class LineInputFormat extends TextInputFormat {
    private CompressionCodecFactory codecs;

    @Override
    public void configure(JobConf job) {
        super.configure(job);
        codecs = new CompressionCodecFactory(job);
    }

    @Override
    protected boolean isSplitable(FileSystem files, Path path) {
        return Piece.isSplitable(path, codecs);
    }

    @Override
    public InputSplit[] getSplits(JobConf job, int maps) throws IOException {
        return InputOrder.keep(job, super.getSplits(job, maps));
    }

    @Override
    public RecordReader<LongWritable, Text> getRecordReader(InputSplit split, JobConf job, Reporter reporter)
            throws IOException {
        Path path = ((FileSplit) split).getPath();
        // With this setting the reader would drop long lines, which no other route does.
        JobConf settings = new JobConf(job);
        settings.unset(LineBlocks.MAX_LINE_SETTING);
        try {
            Piece piece = new Piece(job, (FileSplit) split, codecs);
            if (piece.isLeftToTask()) {
                return new LineRecordReader(new ByteArrayInputStream(new byte[] {'\n'}), -1, 0, settings);
            }
            piece.requireUndamaged(reporter);
            if (piece.isDecompressed() && piece.isWholeFile()) {
                return new LineRecordReader(naming(path, piece.openFromTop()), 0, Long.MAX_VALUE, settings);
            }
            return super.getRecordReader(split, settings, reporter);
        } catch (IOException | RuntimeException error) {
            throw Piece.failure(path, error);
        }
    }

    private static InputStream naming(Path path, InputStream stream) {
        return new FilterInputStream(stream) {
            @Override
            public int read(byte[] target, int offset, int length) throws IOException {
                try {
                    return in.read(target, offset, length);
                } catch (IOException | RuntimeException error) {
                    throw Piece.failure(path, error);
                }
            }
        };
    }
}
