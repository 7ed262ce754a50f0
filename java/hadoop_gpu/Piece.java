package hadoop_gpu;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Locale;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.compress.BZip2Codec;
import org.apache.hadoop.io.compress.CodecPool;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.io.compress.SplittableCompressionCodec;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.util.Progressable;

/** One split of one file, and the ways to open it. */
final class Piece {
    private final JobConf job;
    private final FileSplit split;
    private final FileSystem files;
    private final CompressionCodec named;
    // Null unless the name has a codec, the first bytes agree, and this Hadoop has the library for it.
    private final CompressionCodec codec;

    Piece(JobConf job, FileSplit split, CompressionCodecFactory codecs) throws IOException {
        this.job = job;
        this.split = split;
        files = split.getPath().getFileSystem(job);
        named = codecOf(split.getPath(), codecs);
        codec = named != null && startsAsNamed() && hasLibrary(named) ? named : null;
    }

    static boolean isSplitable(Path path, CompressionCodecFactory codecs) {
        return codecOf(path, codecs) == null || codecs.getCodec(path) instanceof SplittableCompressionCodec;
    }

    /** Codecs meet damage with unchecked exceptions too. */
    static IOException failure(Path path, Exception error) {
        String cause = error.getClass() == IOException.class ? error.getMessage() : error.toString();
        return new IOException("cannot read " + path + ": " + cause, error);
    }

    /** Hadoop 3.5 ignores a suffix's case and 3.3 does not. Tasks must get the same from both. */
    static CompressionCodec codecOf(Path path, CompressionCodecFactory codecs) {
        return codecs.getCodec(new Path("/" + path.getName().toLowerCase(Locale.ROOT)));
    }

    boolean isDecompressed() {
        return codec != null;
    }

    /** Whether the name has a codec that Hadoop will not apply. */
    boolean isLeftToTask() {
        return named != codec;
    }

    /** The task inflates on all its threads, but it cannot start inside a file. */
    boolean isBestReadByTask() throws IOException {
        return codec == null || (hasSuffix(codec, "gz|deflate|bz2|zst|snappy|lz4") && isWholeFile());
    }

    /** Whether the task may have to ask for the file's text, if it lacks the codec's library. */
    boolean mayNeedServer() {
        return codec != null && hasSuffix(codec, "snappy|lz4");
    }

    boolean isWholeFile() throws IOException {
        return split.getStart() == 0 && split.getLength() >= fileBytes();
    }

    /** A file's first split checks all of it. */
    void requireUndamaged(Progressable task) throws IOException {
        if (codec instanceof BZip2Codec && split.getStart() == 0) {
            try (InputStream file = files.open(split.getPath())) {
                Bzip2Blocks.requireAll(file, task);
            }
        }
    }

    InputStream openFromTop() throws IOException {
        return decompress(files.open(split.getPath()));
    }

    Blocks openBlocks() throws IOException {
        int blockBytes = blockBytes();
        byte[] delimiter = delimiterBytes().length == 0 ? null : delimiterBytes();
        Terminators terminators = new Terminators(delimiter);
        if (codec != null && !isWholeFile()) {
            return new LineBlocks(job, split, delimiter, blockBytes);
        }
        FSDataInputStream file = files.open(split.getPath());
        if (codec != null) {
            return new ByteBlocks(file, decompress(file), terminators, blockBytes);
        }
        return new ByteBlocks(file, terminators, blockBytes, split.getStart(), split.getStart() + split.getLength());
    }

    Blocks openRawBlocks() throws IOException {
        int blockBytes = blockBytes();
        FSDataInputStream file = files.open(split.getPath());
        return new RawBlocks(file, decompress(file), blockBytes);
    }

    String recordDelimiter() {
        return new String(delimiterBytes(), StandardCharsets.UTF_8);
    }

    /** The toolkit's submitter encodes it, since a job's settings are XML, which has no control characters. */
    private byte[] delimiterBytes() {
        String encoded = job.get("hadoop_gpu._record.delimiter");
        return encoded != null
                ? Base64.getDecoder().decode(encoded)
                : job.get("textinputformat.record.delimiter", "").getBytes(StandardCharsets.UTF_8);
    }

    /** In a file that is still being written, what looks like the last record may be half of one. */
    void requireWholeRecords(Blocks finished) throws IOException {
        if (codec == null && finished.mayEndInsideRecord() && fileBytes() > finished.offset()) {
            throw new IOException("it has grown while in use, and its last record may be cut off");
        }
    }

    private long fileBytes() throws IOException {
        return files.getFileStatus(split.getPath()).getLen();
    }

    private int blockBytes() throws IOException {
        long blockBytes = job.getLongBytes("hadoop_gpu.block.bytes", 4 << 20);
        if (blockBytes < 1 || blockBytes > Blocks.MAX_RECORD_BYTES) {
            throw new IOException("hadoop_gpu.block.bytes must be between 1 and 64 MiB, not " + blockBytes);
        }
        return (int) blockBytes;
    }

    private boolean startsAsNamed() throws IOException {
        BytesWritable top = new BytesWritable();
        try (InputStream file = files.open(split.getPath())) {
            fill(file, top, Top.BYTES);
        }
        return new Top(top).suits(named.getDefaultExtension());
    }

    private static boolean hasLibrary(CompressionCodec codec) {
        try {
            CodecPool.returnDecompressor(CodecPool.getDecompressor(codec));
            return true;
        } catch (LinkageError | RuntimeException missing) {
            return false;
        }
    }

    private static boolean hasSuffix(CompressionCodec codec, String suffixes) {
        return codec.getDefaultExtension().matches("\\.(" + suffixes + ")");
    }

    private InputStream decompress(FSDataInputStream file) throws IOException {
        return codec == null ? file : decompress(file, codec);
    }

    static InputStream decompress(FSDataInputStream file, CompressionCodec codec) throws IOException {
        if (hasSuffix(codec, "snappy|lz4|lzo_deflate")) {
            return new WholeBlocksStream(file, codec);
        }
        InputStream stream = codec.createInputStream(file);
        if (!(codec instanceof BZip2Codec)) {
            return stream;
        }
        // At the end of a block, Hadoop 3.3's bzip2 stream overruns any read that is not at offset 0.
        return new FilterInputStream(stream) {
            private final byte[] scratch = new byte[64 << 10];

            @Override
            public int read(byte[] target, int offset, int length) throws IOException {
                int count = in.read(scratch, 0, Math.min(length, scratch.length));
                System.arraycopy(scratch, 0, target, offset, Math.max(count, 0));
                return count;
            }
        };
    }

    /** Appends to the buffer until it holds {@code size} bytes. Returns false if the stream ends first. */
    static boolean fill(InputStream in, BytesWritable buffer, int size) throws IOException {
        if (buffer.getCapacity() < size) {
            buffer.setCapacity(size);
        }
        while (buffer.getLength() < size) {
            int length = buffer.getLength();
            int count = in.read(buffer.getBytes(), length, size - length);
            if (count < 0) {
                return false;
            }
            buffer.setSize(length + count);
        }
        return true;
    }
}
