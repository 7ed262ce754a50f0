package hadoop_gpu;

import java.io.IOException;
import java.io.InputStream;
import org.apache.hadoop.util.Progressable;

/**
 * Checks that a bzip2 file has all its blocks, without decompressing it. Hadoop searches for the mark that starts
 * each, so it passes over a block whose mark is damaged, and takes finding no more for the end of the data. Each
 * mark is followed by a checksum, and the one after a stream's end mark combines those of its blocks.
 */
final class Bzip2Blocks {
    private static final long BLOCK_MARK = 0x314159265359L;
    private static final long END_MARK = 0x177245385090L;
    private static final long MARK_BITS = (1L << 48) - 1;
    private static final int CHECKSUM_BYTES = 4;
    // A mark may start at any bit. These are the pairs of bytes that can lie in the middle of one.
    private static final boolean[] IN_A_MARK = new boolean[1 << 16];

    static {
        for (int shift = 0; shift < 8; shift++) {
            IN_A_MARK[middle(BLOCK_MARK << shift)] = true;
            IN_A_MARK[middle(END_MARK << shift)] = true;
        }
    }

    private Bzip2Blocks() {}

    static void requireAll(InputStream file, Progressable task) throws IOException {
        byte[] buffer = new byte[1 << 20];
        long window = 0;
        long mark = 0;
        long sinceMark = 0;
        int markShift = 0;
        int combined = 0;
        for (int count; (count = file.read(buffer)) >= 0; task.progress()) {
            for (int i = 0; i < count; i++) {
                window = window << 8 | buffer[i] & 0xff;
                if (++sinceMark == CHECKSUM_BYTES && mark != 0) {
                    int checksum = (int) (window >>> markShift);
                    if (mark == END_MARK && checksum != combined) {
                        throw new IOException("its bzip2 data is damaged: a block is missing");
                    }
                    combined = mark == END_MARK ? 0 : Integer.rotateLeft(combined, 1) ^ checksum;
                }
                for (int shift = 0; IN_A_MARK[middle(window)] && shift < 8; shift++) {
                    long bits = window >>> shift & MARK_BITS;
                    if (bits == BLOCK_MARK || bits == END_MARK) {
                        mark = bits;
                        markShift = shift;
                        sinceMark = 0;
                    }
                }
            }
        }
        if (mark != END_MARK || sinceMark != CHECKSUM_BYTES) {
            throw new IOException("its bzip2 data is cut off");
        }
    }

    private static int middle(long window) {
        return (int) (window >>> 16) & 0xffff;
    }
}
