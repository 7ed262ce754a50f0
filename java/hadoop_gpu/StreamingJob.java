package hadoop_gpu;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.streaming.StreamJob;

/** Streaming's own command, stopped short of submitting. */
final class StreamingJob extends StreamJob {
    static JobConf describe(Configuration settings, String[] words) throws Exception {
        StreamingJob command = new StreamingJob();
        command.setConf(settings);
        if (command.run(words) != 0) {
            throw new IllegalArgumentException("Streaming refused the job's options");
        }
        return command.jobConf_;
    }

    /** Streaming's version throws an exception that it then logs only for debugging. */
    @Override
    public void fail(String message) {
        throw new IllegalStateException(message);
    }

    @Override
    public int submitAndMonitorJob() {
        return 0;
    }
}
