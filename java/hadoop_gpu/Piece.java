package hadoop_gpu;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.compress.BZip2Codec;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;

/** One split of one file, and the ways to open it. */
final class Piece {
    private static final long BZIP2_END_MARK = 0x177245385090L;
    private static final int BZIP2_TAIL_BYTES = 11;

    private final JobConf job;
    private final FileSplit split;
    private final CompressionCodec codec;
    private final FileSystem files;

    Piece(JobConf job, FileSplit split, CompressionCodec codec) throws IOException {
        this.job = job;
        this.split = split;
        this.codec = codec;
        files = split.getPath().getFileSystem(job);
    }

    /** Hadoop 3.5 ignores a suffix's case and 3.3 does not. Tasks must get the same from both. */
    static CompressionCodec codecOf(Path path, CompressionCodecFactory codecs) {
        return codecs.getCodec(new Path("/" + path.getName().toLowerCase(Locale.ROOT)));
    }

    InputStream openFromTop() throws IOException {
        FSDataInputStream file = files.open(split.getPath());
        return codec == null ? file : decompress(file);
    }

    Blocks openBlocks() throws IOException {
        long blockBytes = job.getLongBytes("hadoop_gpu.block.bytes", 4 << 20);
        if (blockBytes < 1 || blockBytes > Blocks.MAX_RECORD_BYTES) {
            throw new IOException("hadoop_gpu.block.bytes must be between 1 and 64 MiB, not " + blockBytes);
        }
        String setting = job.get("textinputformat.record.delimiter", "");
        byte[] delimiter = setting.isEmpty() ? null : setting.getBytes(StandardCharsets.UTF_8);
        Terminators terminators = new Terminators(delimiter);
        long start = split.getStart();
        if (codec == null) {
            FSDataInputStream file = files.open(split.getPath());
            return new ByteBlocks(file, terminators, (int) blockBytes, start, start + split.getLength());
        }
        long fileBytes = files.getFileStatus(split.getPath()).getLen();
        if (codec instanceof BZip2Codec && !endsAsBzip2(fileBytes)) {
            throw new IOException("it is cut off, or not bzip2 data");
        }
        if (start > 0 || split.getLength() < fileBytes) {
            return new LineBlocks(job, split, delimiter, (int) blockBytes);
        }
        FSDataInputStream file = files.open(split.getPath());
        return new ByteBlocks(file, decompress(file), terminators, (int) blockBytes);
    }

    private InputStream decompress(FSDataInputStream file) throws IOException {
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

    /** Hadoop searches for bzip2's blocks, and takes finding no more for the end of the data. */
    private boolean endsAsBzip2(long fileBytes) throws IOException {
        if (fileBytes < BZIP2_TAIL_BYTES) {
            return false;
        }
        byte[] tail = new byte[BZIP2_TAIL_BYTES];
        try (FSDataInputStream file = files.open(split.getPath())) {
            file.readFully(fileBytes - tail.length, tail);
        }
        // The 48-bit mark is followed by a 32-bit checksum and up to 7 bits of padding.
        for (int padding = 0; padding < 8; padding++) {
            long bits = new BigInteger(1, tail).shiftRight(32 + padding).longValue();
            if ((bits & 0xffffffffffffL) == BZIP2_END_MARK) {
                return true;
            }
        }
        return false;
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
