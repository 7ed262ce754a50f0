package hadoop_gpu;

/**
 * Finds the ends of records in a buffer that starts at a record's start. Results are the index after the
 * terminator, or -1. A CR at the end of the buffer ends nothing yet, as a LF may follow.
 */
final class Terminators {
    private final byte[] delimiter;
    private final boolean overlapsItself;

    /** A null delimiter means LF, CR and CRLF. */
    Terminators(byte[] delimiter) {
        this.delimiter = delimiter;
        boolean overlaps = false;
        for (int shift = 1; delimiter != null && shift < delimiter.length; shift++) {
            overlaps |= startsWithDelimiter(delimiter, shift, delimiter.length - shift);
        }
        overlapsItself = overlaps;
    }

    /** How many bytes after a record suffice to see that it has ended. */
    int lookahead() {
        return delimiter == null ? 2 : delimiter.length;
    }

    /** A record belongs to the split that holds the byte this far before it. */
    int decidingBytes() {
        return delimiter == null ? 1 : delimiter.length;
    }

    /** The end of the first terminator that starts at or after {@code from}. */
    int endOfFirst(byte[] data, int length, int from) {
        // Whether "||" in "|||" is a delimiter depends on all that came before it.
        int index = overlapsItself && from < length ? 0 : from;
        while (index < length) {
            int end = endOfOneAt(data, length, index);
            if (end >= 0 && index >= from) {
                return end;
            }
            index = Math.max(index + 1, end);
        }
        return -1;
    }

    int endOfLast(byte[] data, int length) {
        int last = -1;
        if (overlapsItself) {
            for (int index = 0; index < length; index = Math.max(index + 1, last)) {
                last = Math.max(last, endOfOneAt(data, length, index));
            }
        } else {
            for (int index = length - 1; index >= 0 && last < 0; index--) {
                last = endOfOneAt(data, length, index);
            }
        }
        return last;
    }

    private int endOfOneAt(byte[] data, int length, int index) {
        if (delimiter != null) {
            int end = index + delimiter.length;
            return end <= length && startsWithDelimiter(data, index, delimiter.length) ? end : -1;
        }
        if (data[index] == '\r' && index + 1 < length) {
            return data[index + 1] == '\n' ? index + 2 : index + 1;
        }
        return data[index] == '\n' ? index + 1 : -1;
    }

    private boolean startsWithDelimiter(byte[] data, int index, int count) {
        for (int i = 0; i < count; i++) {
            if (data[index + i] != delimiter[i]) {
                return false;
            }
        }
        return true;
    }
}
