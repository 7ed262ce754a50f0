package hadoop_gpu;

import java.io.IOException;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.lib.CombineFileSplit;

/**
 * Has Hadoop number a job's tasks, and so its parts, in the input's order. Hadoop sorts the splits by length and
 * leaves equal ones as they are, so each split tells the client the same length. A task reads back the true one.
 */
final class InputOrder {
    private InputOrder() {}

    static InputSplit[] keep(JobConf job, InputSplit[] splits) throws IOException {
        if (!job.getBoolean("hadoop_gpu._input.order", false)) {
            return splits;
        }
        InputSplit[] kept = new InputSplit[splits.length];
        for (int i = 0; i < splits.length; i++) {
            InputSplit split = splits[i];
            kept[i] = split instanceof FileSplit ? new One((FileSplit) split) : new Many(job, (CombineFileSplit) split);
        }
        return kept;
    }

    static final class One extends FileSplit {
        private boolean isInClient;

        One() {}

        One(FileSplit split) throws IOException {
            super(split.getPath(), split.getStart(), split.getLength(), split.getLocations());
            isInClient = true;
        }

        @Override
        public long getLength() {
            return isInClient ? 1 : super.getLength();
        }
    }

    static final class Many extends CombineFileSplit {
        private boolean isInClient;

        Many() {}

        Many(JobConf job, CombineFileSplit split) throws IOException {
            super(job, split.getPaths(), split.getStartOffsets(), split.getLengths(), split.getLocations());
            isInClient = true;
        }

        @Override
        public long getLength() {
            return isInClient ? 1 : super.getLength();
        }
    }
}
