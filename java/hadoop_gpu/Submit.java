package hadoop_gpu;

import java.io.IOException;
import java.lang.reflect.Method;
import java.net.URLEncoder;
import java.util.Arrays;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.pipes.Submitter;
import org.apache.hadoop.mapreduce.Cluster;
import org.apache.hadoop.mapreduce.Counter;
import org.apache.hadoop.mapreduce.CounterGroup;
import org.apache.hadoop.mapreduce.Counters;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.JobStatus;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TaskCompletionEvent;
import org.apache.hadoop.mapreduce.TaskTrackerInfo;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.GenericOptionsParser;

/**
 * Submits a Streaming or Pipes job, and tells what Hadoop's API says of it, which Hadoop's own commands only log.
 *
 * <p>The arguments are a mark, then "streaming" or "pipes", then Hadoop's generic options and Streaming's own. With
 * "user" or "nodes" in place of the protocol, it only names those.
 * Each event is a line on stderr: the mark, a kind, and url-encoded fields.
 */
public final class Submit {
    private static final int EVENTS_AT_ONCE = 100;

    private final String mark;

    private Submit(String mark) {
        this.mark = mark;
    }

    public static void main(String[] words) {
        boolean succeeded = false;
        try {
            succeeded = new Submit(words[0]).run(words[1], Arrays.copyOfRange(words, 2, words.length));
        } catch (Throwable error) {
            (error instanceof ExecutionException ? error.getCause() : error).printStackTrace();
        }
        System.exit(succeeded ? 0 : 1); // LocalJobRunner may leave threads behind.
    }

    private boolean run(String action, String[] words) throws Exception {
        Configuration settings = new JobConf();
        String[] rest = new GenericOptionsParser(settings, words).getRemainingArgs();
        if (action.equals("user")) {
            tell("user", UserGroupInformation.getCurrentUser().getShortUserName());
            return true;
        }
        if (action.equals("nodes")) {
            TaskTrackerInfo[] nodes = new Cluster(settings).getActiveTaskTrackers();
            tell("nodes", Arrays.stream(nodes).map(TaskTrackerInfo::getTaskTrackerName).toArray());
            return true;
        }
        JobConf described = action.equals("pipes") ? forPipes(settings) : StreamingJob.describe(settings, rest);
        described.setUseNewMapper(false);
        described.setUseNewReducer(false);
        Job job = Job.getInstance(described);
        submit(job);
        return follow(job);
    }

    /** Pipes' public methods would also submit the job, and give its id only afterwards. */
    private static JobConf forPipes(Configuration settings) throws ReflectiveOperationException {
        JobConf job = new JobConf(settings);
        Method setUp = Submitter.class.getDeclaredMethod("setupPipesJob", JobConf.class);
        setUp.setAccessible(true);
        setUp.invoke(null, job);
        return job;
    }

    /** Names the job while its files are being copied, so that it can be killed from the moment that YARN has it. */
    private void submit(Job job) throws IOException, InterruptedException, ExecutionException {
        Configuration settings = job.getConfiguration();
        settings.unset(MRJobConfig.MAPREDUCE_JOB_DIR);
        FutureTask<Void> submitting = new FutureTask<>(() -> {
            job.submit();
            return null;
        });
        new Thread(submitting, "submit").start();
        while (!submitting.isDone() && settings.getRaw(MRJobConfig.MAPREDUCE_JOB_DIR) == null) {
            Thread.sleep(5);
        }
        String folder = settings.getRaw(MRJobConfig.MAPREDUCE_JOB_DIR);
        if (folder != null) {
            Path path = new Path(folder);
            tell("named", job.getJobID(), path.getFileSystem(settings).makeQualified(path));
        }
        submitting.get();
        tell("submitted");
    }

    private boolean follow(Job job) throws IOException, InterruptedException {
        String shown = "";
        for (int seen = 0; ; Thread.sleep(Job.getProgressPollInterval(job.getConfiguration()))) {
            JobStatus status = job.getStatus();
            JobStatus.State state = status.getState();
            if (state == JobStatus.State.PREP) {
                continue;
            }
            int maps = Math.round(100 * status.getMapProgress());
            int reduces = Math.round(100 * status.getReduceProgress());
            if (!shown.equals(maps + " " + reduces)) {
                shown = maps + " " + reduces;
                tell("progress", maps, reduces);
            }
            if (state == JobStatus.State.RUNNING) {
                seen = tellFailures(job, seen);
                continue;
            }
            tell("ended", state, abridged(status.getFailureInfo()));
            if (state != JobStatus.State.SUCCEEDED) {
                tellFailures(job, seen);
                return false;
            }
            tellCounters(job.getCounters());
            return true;
        }
    }

    /** Prints why each attempt failed that has ended since the first {@code seen}, and returns the new count. */
    private int tellFailures(Job job, int seen) throws IOException, InterruptedException {
        TaskCompletionEvent[] events;
        do {
            events = job.getTaskCompletionEvents(seen, EVENTS_AT_ONCE);
            for (TaskCompletionEvent event : events) {
                TaskCompletionEvent.Status status = event.getStatus();
                if (status == TaskCompletionEvent.Status.FAILED || status == TaskCompletionEvent.Status.TIPFAILED) {
                    String[] diagnostics = job.getTaskDiagnostics(event.getTaskAttemptId());
                    if (diagnostics != null) {
                        System.err.println(String.join("\n", diagnostics));
                    }
                    tell("failure", status);
                }
            }
            seen += events.length;
        } while (events.length == EVENTS_AT_ONCE);
        return seen;
    }

    private void tellCounters(Counters counters) throws IOException {
        for (CounterGroup group : counters == null ? new Counters() : counters) {
            for (Counter counter : group) {
                tell("counter", group.getName(), counter.getName(), counter.getValue());
            }
        }
    }

    private static String abridged(String text) {
        return text == null ? "" : text.substring(0, Math.min(text.length(), 4000));
    }

    /** It shares stderr's lock with the log, so the two never cut into each other. */
    private void tell(String kind, Object... fields) throws IOException {
        StringBuilder line = new StringBuilder(mark).append(' ').append(kind);
        for (Object field : fields) {
            line.append(' ').append(URLEncoder.encode(String.valueOf(field), "UTF-8"));
        }
        System.err.print(line.append('\n'));
    }
}
