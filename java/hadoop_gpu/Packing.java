package hadoop_gpu;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.InputSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.lib.CombineFileSplit;

/** Packs consecutive splits into one task, because each task pays for a GPU context. */
final class Packing {
    private static final int MAX_HOSTS = 3;

    private final List<FileSplit> pieces = new ArrayList<>();
    private final Map<String, Long> bytesOnHost = new LinkedHashMap<>();
    private long bytes;

    private Packing() {}

    static InputSplit[] pack(JobConf job, InputSplit[] splits, long taskBytes) throws IOException {
        if (taskBytes <= 0 || splits.length == 0) {
            return splits;
        }
        List<InputSplit> tasks = new ArrayList<>();
        Packing task = new Packing();
        for (InputSplit split : splits) {
            if (!task.pieces.isEmpty() && task.bytes + split.getLength() > taskBytes) {
                tasks.add(task.toSplit(job));
                task = new Packing();
            }
            task.add((FileSplit) split);
        }
        tasks.add(task.toSplit(job));
        return tasks.toArray(new InputSplit[0]);
    }

    static List<FileSplit> unpack(InputSplit split) {
        if (split instanceof FileSplit) {
            return Collections.singletonList((FileSplit) split);
        }
        CombineFileSplit packed = (CombineFileSplit) split;
        List<FileSplit> pieces = new ArrayList<>();
        for (int i = 0; i < packed.getNumPaths(); i++) {
            pieces.add(new FileSplit(packed.getPath(i), packed.getOffset(i), packed.getLength(i), new String[0]));
        }
        return pieces;
    }

    /** A split that continues the previous piece lengthens it. */
    private void add(FileSplit split) throws IOException {
        bytes += split.getLength();
        for (String host : split.getLocations()) {
            bytesOnHost.merge(host, split.getLength(), Long::sum);
        }
        int last = pieces.size() - 1;
        if (last >= 0 && split.getStart() > 0 && pieces.get(last).getPath().equals(split.getPath())) {
            long start = pieces.get(last).getStart();
            long length = split.getStart() + split.getLength() - start;
            pieces.set(last, new FileSplit(split.getPath(), start, length, new String[0]));
        } else {
            pieces.add(split);
        }
    }

    private InputSplit toSplit(JobConf job) {
        String[] hosts = bytesOnHost.entrySet().stream()
                .sorted(Collections.reverseOrder(Map.Entry.comparingByValue()))
                .limit(MAX_HOSTS)
                .map(Map.Entry::getKey)
                .toArray(String[]::new);
        Path[] paths = pieces.stream().map(FileSplit::getPath).toArray(Path[]::new);
        long[] starts = pieces.stream().mapToLong(FileSplit::getStart).toArray();
        long[] lengths = pieces.stream().mapToLong(FileSplit::getLength).toArray();
        if (paths.length == 1) {
            return new FileSplit(paths[0], starts[0], lengths[0], hosts);
        }
        return new CombineFileSplit(job, paths, starts, lengths, hosts);
    }
}
