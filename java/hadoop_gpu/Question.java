package hadoop_gpu;

import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.io.BytesWritable;

/**
 * Asks the task whether it can read a file system. A record reader cannot hear the task, so the question is a
 * path and a LF, and the task answers by creating that file atomically, holding "direct" or "blocks".
 */
final class Question implements Closeable {
    // A reader cannot flush. A value larger than Hadoop's 128 KB buffers goes straight through them.
    private static final int PADDED_BYTES = 160 << 10;
    private static final int POLL_MILLIS = 2;
    private static final long ROUND_NANOS = 500_000_000;
    // Each wait frame counts as progress, so Hadoop's own timeout would never end a task that ignores them.
    private static final int MAX_ROUNDS = 1200;

    private final Path answer;
    private int rounds;

    Question() throws IOException {
        answer = Files.createTempDirectory("hadoop_gpu-ask").toAbsolutePath().resolve("answer");
    }

    static void writePadding(BytesWritable value) {
        value.setSize(PADDED_BYTES);
        Arrays.fill(value.getBytes(), 0, PADDED_BYTES, (byte) ' ');
    }

    void writeTo(BytesWritable value) {
        writePadding(value);
        byte[] line = (answer + "\n").getBytes(StandardCharsets.UTF_8);
        System.arraycopy(line, 0, value.getBytes(), 0, line.length);
    }

    /** Returns false if half a second passes without an answer. */
    boolean awaitAnswer() throws IOException {
        if (++rounds > MAX_ROUNDS) {
            throw new IOException("the task never answered DirectInputFormat; is it a hadoop_gpu mapper?");
        }
        long began = System.nanoTime();
        while (!Files.exists(answer)) {
            if (System.nanoTime() - began > ROUND_NANOS) {
                return false;
            }
            try {
                Thread.sleep(POLL_MILLIS);
            } catch (InterruptedException error) {
                Thread.currentThread().interrupt();
                throw new InterruptedIOException("interrupted while waiting for the task's answer");
            }
        }
        return true;
    }

    boolean taskReadsDirectly() throws IOException {
        String text = new String(Files.readAllBytes(answer), StandardCharsets.UTF_8).trim();
        if (!text.equals("direct") && !text.equals("blocks")) {
            throw new IOException("the task answered '" + text + "' instead of 'direct' or 'blocks'");
        }
        return text.equals("direct");
    }

    @Override
    public void close() {
        FileUtil.fullyDelete(answer.getParent().toFile());
    }
}
