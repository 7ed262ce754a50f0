package hadoop_gpu;

import java.io.IOException;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.JobConfigurable;
import org.apache.hadoop.mapred.RecordReader;
import org.apache.hadoop.mapred.Reporter;

/** Hands a task large blocks of whole records. {@link FrameReader} describes what it sends. */
public class BlockInputFormat extends FileInputFormat<Text, BytesWritable> implements JobConfigurable {
    private CompressionCodecFactory codecs;

    @Override
    public void configure(JobConf job) {
        codecs = new CompressionCodecFactory(job);
    }

    @Override
    protected boolean isSplitable(FileSystem files, Path path) {
        return Piece.isSplitable(path, codecs);
    }

    @Override
    public InputSplit[] getSplits(JobConf job, int maps) throws IOException {
        long taskBytes = job.getLongBytes("hadoop_gpu._task.bytes", 0);
        return InputOrder.keep(job, Packing.pack(job, super.getSplits(job, maps), taskBytes));
    }

    @Override
    public RecordReader<Text, BytesWritable> getRecordReader(InputSplit split, JobConf job, Reporter reporter)
            throws IOException {
        return new FrameReader(job, Packing.unpack(split), offersRanges(), reporter);
    }

    boolean offersRanges() {
        return false;
    }
}
