package hadoop_gpu;

import java.io.Closeable;
import java.io.IOException;
import org.apache.hadoop.io.BytesWritable;

/** The records that one piece of a file owns, many at a time. */
interface Blocks extends Closeable {
    int MAX_RECORD_BYTES = 64 << 20;
    String TOO_LONG = " is longer than 64 MiB; is this text, and is textinputformat.record.delimiter right?";

    /** Where in the decompressed file the next block starts, or -1 if that cannot be known. */
    long offset();

    /** Puts at least one record in the block, or returns false. */
    boolean next(BytesWritable block) throws IOException;

    /** Whether the last block ran to the file's end, and no terminator was seen there. */
    default boolean mayEndInsideRecord() {
        return false;
    }

    /** How far into the file, as it is stored, reading has come. */
    long filePosition() throws IOException;
}
