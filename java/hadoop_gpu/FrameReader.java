package hadoop_gpu;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RecordReader;
import org.apache.hadoop.mapred.Reporter;

/**
 * Turns a task's pieces of files into frames. A frame's key is {@code KIND OFFSET SIZE VALUE_BYTES URL}, with the
 * url percent-encoded. The value's length is in the key because Streaming's text framing escapes nothing.
 *
 * <pre>
 * head 0 0            the file's first bytes, decompressed; opens each piece that is sent as blocks
 * block OFFSET 0      whole records with their terminators; OFFSET is -1 where it cannot be known
 * bytes OFFSET DONE   more of a whole file that is not plain text; an empty value ends it. DONE is 1 if the codec
 *                     that its name has was applied
 * range START LENGTH  no value: the task reads that split itself
 * files 0 0           the address of a {@link FileServer}, for what the task cannot reach by itself; sent once,
 *                     before the first file that is not local, or whose codec the task may lack
 * </pre>
 */
final class FrameReader implements RecordReader<Text, BytesWritable> {
    private static final int HEAD_BYTES = 256 << 10;

    private final JobConf job;
    private final List<FileSplit> splits;
    private final boolean offersRanges;
    private final Reporter reporter;
    private final CompressionCodecFactory codecs;
    private final long totalBytes;
    private long finishedBytes;
    private int finishedSplits;
    private FileServer server;
    private Piece piece;
    private Blocks blocks;

    FrameReader(JobConf job, List<FileSplit> splits, boolean offersRanges, Reporter reporter) {
        this.reporter = reporter;
        this.job = job;
        this.splits = splits;
        this.offersRanges = offersRanges;
        codecs = new CompressionCodecFactory(job);
        totalBytes = splits.stream().mapToLong(FileSplit::getLength).sum();
    }

    @Override
    public boolean next(Text key, BytesWritable value) throws IOException {
        while (finishedSplits < splits.size()) {
            FileSplit split = splits.get(finishedSplits);
            String frame;
            try {
                frame = blocks == null ? beginPiece(split, value) : nextBlock(split, value);
            } catch (IOException | RuntimeException error) {
                throw Piece.failure(split.getPath(), error);
            }
            if (frame != null) {
                key.set(frame + " " + value.getLength() + " " + percentEncode(split.getPath().toString()));
                return true;
            }
        }
        return false;
    }

    private String beginPiece(FileSplit split, BytesWritable value) throws IOException {
        piece = new Piece(job, split, codecs);
        boolean isLocal = "file".equals(split.getPath().toUri().getScheme());
        if (server == null && (!isLocal || (offersRanges && piece.mayNeedServer()))) {
            server = new FileServer(job);
            byte[] address = server.address().getBytes(StandardCharsets.US_ASCII);
            value.set(address, 0, address.length);
            return "files 0 0";
        }
        if (offersRanges && piece.isBestReadByTask()) {
            value.setSize(0);
            finish(split);
            return "range " + split.getStart() + " " + split.getLength();
        }
        piece.requireUndamaged(reporter);
        try (InputStream head = piece.openFromTop()) {
            value.setSize(0);
            Piece.fill(head, value, HEAD_BYTES);
        }
        boolean isForTaskToCut = piece.isLeftToTask() || job.getBoolean("hadoop_gpu._whole.files", false);
        if (!isForTaskToCut && new Top(value).isPlain(piece.recordDelimiter())) {
            blocks = piece.openBlocks();
            return "head 0 0";
        }
        if (split.getStart() == 0) { // The first split takes all of it.
            blocks = piece.openRawBlocks();
        } else {
            finish(split);
        }
        return null;
    }

    private String nextBlock(FileSplit split, BytesWritable value) throws IOException {
        long offset = blocks.offset();
        if (!blocks.next(value)) {
            piece.requireWholeRecords(blocks);
            finish(split);
            return null;
        }
        if (blocks instanceof RawBlocks) {
            return "bytes " + offset + (piece.isDecompressed() ? " 1" : " 0");
        }
        return "block " + offset + " 0";
    }

    private void finish(FileSplit split) throws IOException {
        closeBlocks();
        finishedSplits++;
        finishedBytes += split.getLength();
    }

    private static String percentEncode(String url) {
        StringBuilder encoded = new StringBuilder();
        for (byte b : url.getBytes(StandardCharsets.UTF_8)) {
            if (b > ' ' && b <= '~' && b != '%') {
                encoded.append((char) b);
            } else {
                encoded.append(String.format("%%%02X", b & 0xff));
            }
        }
        return encoded.toString();
    }

    @Override
    public Text createKey() {
        return new Text();
    }

    @Override
    public BytesWritable createValue() {
        return new BytesWritable();
    }

    @Override
    public long getPos() throws IOException {
        if (blocks == null) {
            return finishedBytes;
        }
        FileSplit split = splits.get(finishedSplits);
        return finishedBytes + Math.max(0, Math.min(split.getLength(), blocks.filePosition() - split.getStart()));
    }

    @Override
    public float getProgress() throws IOException {
        return totalBytes == 0 ? 1 : (float) getPos() / totalBytes;
    }

    /** Hadoop calls this once the task has ended. */
    @Override
    public void close() throws IOException {
        if (server != null) {
            server.close();
        }
        closeBlocks();
    }

    private void closeBlocks() throws IOException {
        if (blocks != null) {
            blocks.close();
            blocks = null;
        }
    }
}
