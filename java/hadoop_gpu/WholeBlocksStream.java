package hadoop_gpu;

import java.io.IOException;
import java.io.InputStream;
import java.io.PushbackInputStream;
import java.nio.ByteBuffer;
import org.apache.hadoop.io.compress.CompressionCodec;

/**
 * Decompresses Hadoop's block framing, as snappy and LZ4 have it. Hadoop's own stream ends in silence inside a
 * block, and at an empty one, so this holds it to the length that each block starts with.
 */
final class WholeBlocksStream extends InputStream {
    private static final int LENGTH_BYTES = 4;

    private final PushbackInputStream file;
    private final InputStream decompressed;
    private int leftInBlock;

    WholeBlocksStream(InputStream file, CompressionCodec codec) throws IOException {
        this.file = new PushbackInputStream(file, LENGTH_BYTES);
        decompressed = codec.createInputStream(this.file);
    }

    @Override
    public int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
    }

    @Override
    public int read(byte[] target, int offset, int length) throws IOException {
        if (leftInBlock == 0 && !beginBlock()) {
            return -1;
        }
        int count = decompressed.read(target, offset, length);
        if (count < 0 || count > leftInBlock) {
            throw new IOException("it is cut off, or damaged");
        }
        leftInBlock -= count;
        return count;
    }

    private boolean beginBlock() throws IOException {
        byte[] length = new byte[LENGTH_BYTES];
        while (leftInBlock == 0) {
            for (int i = 0; i < LENGTH_BYTES; i++) {
                int next = file.read();
                if (next < 0) {
                    if (i == 0) {
                        return false;
                    }
                    throw new IOException("it is cut off");
                }
                length[i] = (byte) next;
            }
            leftInBlock = ByteBuffer.wrap(length).getInt();
        }
        file.unread(length);
        return true;
    }

    @Override
    public void close() throws IOException {
        decompressed.close();
    }
}
