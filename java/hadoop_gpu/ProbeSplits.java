package hadoop_gpu;

import java.io.IOException;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.lib.NLineInputFormat;

/** The input of `doctor`: a task for each line, each of which asks YARN for the next of the cluster's nodes. */
public final class ProbeSplits extends NLineInputFormat {
    @Override
    public InputSplit[] getSplits(JobConf job, int hint) throws IOException {
        InputSplit[] splits = super.getSplits(job, hint);
        String[] hosts = job.getTrimmedStrings("hadoop_gpu._probe.hosts");
        for (int i = 0; i < splits.length && hosts.length > 0; i++) {
            FileSplit split = (FileSplit) splits[i];
            String[] wanted = {hosts[i % hosts.length]};
            splits[i] = new FileSplit(split.getPath(), split.getStart(), split.getLength(), wanted);
        }
        return splits;
    }
}
