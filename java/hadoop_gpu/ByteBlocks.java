package hadoop_gpu;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.io.BytesWritable;

/**
 * Reads in bulk and looks for terminators only at the edges. LineRecordReader's records for a split run from the
 * end of the first terminator at or after its start to the end of the first one at or after its end.
 */
final class ByteBlocks implements Blocks {
    private static final int OVERSHOOT_BYTES = 64 << 10;
    private static final long WHOLE_STREAM = Long.MAX_VALUE - OVERSHOOT_BYTES;

    private final FSDataInputStream file;
    private final InputStream in;
    private final Terminators terminators;
    private final int blockBytes;
    private long end = WHOLE_STREAM;
    private long offset;
    private byte[] leftOver = new byte[0];
    private boolean finished;
    private boolean isUnterminated;

    /** All of a decompressed stream. */
    ByteBlocks(FSDataInputStream file, InputStream in, Terminators terminators, int blockBytes) {
        this.file = file;
        this.in = in;
        this.terminators = terminators;
        this.blockBytes = blockBytes;
    }

    /** A split of a plain file. */
    ByteBlocks(FSDataInputStream file, Terminators terminators, int blockBytes, long start, long end)
            throws IOException {
        this(file, file, terminators, blockBytes);
        if (start > 0) {
            // What belongs to the previous split is the last block of one that ends here.
            file.seek(start);
            offset = start;
            this.end = start;
            next(new BytesWritable());
        }
        this.end = end;
        finished = start > 0 && offset - terminators.decidingBytes() >= end;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public boolean next(BytesWritable block) throws IOException {
        if (finished) {
            return false;
        }
        block.setSize(0);
        block.set(leftOver, 0, leftOver.length);
        int length = readRecords(block);
        leftOver = Arrays.copyOfRange(block.getBytes(), length, block.getLength());
        block.setSize(length);
        offset += length;
        return length > 0;
    }

    /** Reads until the block holds a whole record, and returns how many of its bytes to send. */
    private int readRecords(BytesWritable block) throws IOException {
        long untilEnd = Math.max(0, end - offset);
        int limit = MAX_RECORD_BYTES + terminators.lookahead();
        int size = (int) Math.min(blockBytes, untilEnd + OVERSHOOT_BYTES);
        while (true) {
            boolean more = Piece.fill(in, block, size);
            int length = block.getLength();
            if (!more && end != WHOLE_STREAM && length < untilEnd) {
                throw new IOException("it ends before byte " + end + "; did it change while in use?");
            }
            int last = terminators.endOfFirst(block.getBytes(), length, (int) Math.min(untilEnd, length));
            if (last >= 0 || !more) {
                finished = true;
                isUnterminated = last < 0 && length > 0 && terminators.endOfLast(block.getBytes(), length) < length;
                return last >= 0 ? last : length;
            }
            int cut = terminators.endOfLast(block.getBytes(), length);
            if (cut >= 0) {
                return cut;
            }
            if (length >= limit) {
                throw new IOException("the record at byte " + offset + TOO_LONG);
            }
            size = length >= MAX_RECORD_BYTES / 2 ? limit : 2 * length;
        }
    }

    @Override
    public boolean mayEndInsideRecord() {
        return isUnterminated;
    }

    @Override
    public long filePosition() throws IOException {
        return file.getPos();
    }

    @Override
    public void close() throws IOException {
        in.close();
    }
}
