package hadoop_gpu;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.io.BytesWritable;

/**
 * A file's first bytes. They show Java only whether it can safely decompress or cut the file. What the file is,
 * the task finds out.
 */
final class Top {
    static final int BYTES = 4096;
    // Hadoop's snappy and LZ4 decompressors hold no more than this by default.
    private static final int MAX_CHUNK_BYTES = 256 << 10;
    // The byte-order marks of wide text, and the marks of gzip and zstd, which have no control byte.
    private static final String[] NOT_PLAIN = {"\u00ff\u00fe", "\u00fe\u00ff", "\u001f\u008b", "(\u00b5/\u00fd"};

    private final byte[] bytes;
    private final String text;

    Top(BytesWritable head) {
        bytes = head.getBytes();
        text = new String(bytes, 0, Math.min(head.getLength(), BYTES), StandardCharsets.ISO_8859_1);
    }

    /** Whether these bytes are what the codec with this suffix writes. A site's own codec is trusted. */
    boolean suits(String suffix) {
        switch (suffix) {
            case ".gz":
                return text.startsWith("\u001f\u008b");
            case ".bz2":
                return text.startsWith("BZh") && text.startsWith("1AY&SY", 4);
            case ".zst":
                return text.startsWith("(\u00b5/\u00fd");
            case ".deflate":
                return text.matches("(?s)x[\u0001^\u009c\u00da].*") && (!isPlain("") || text.length() < 256);
            case ".snappy":
            case ".lz4":
                return text.length() >= 8 && isChunkLength(0) && isChunkLength(4);
            default:
                return true;
        }
    }

    /** Whether line ends can be looked for in these bytes. storage/compression.py has the same control bytes. */
    boolean isPlain(String recordDelimiter) {
        for (String mark : NOT_PLAIN) {
            if (text.startsWith(mark)) {
                return false;
            }
        }
        return text.chars()
                .noneMatch(c -> (c == 0 || (c >= 4 && c <= 6) || (c >= 0x0e && c < 0x1a))
                        && recordDelimiter.indexOf(c) < 0);
    }

    private boolean isChunkLength(int at) {
        int length = ByteBuffer.wrap(bytes).getInt(at);
        return length >= 0 && length <= MAX_CHUNK_BYTES;
    }
}
