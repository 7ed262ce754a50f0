import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.hadoop.util.ToolRunner;

/**
 * K-means tuned for the JVM. It reads its split in bulk, parses eight bytes at a time, and measures distances in
 * loops over transposed centres, which C2 vectorises. Nothing is allocated per record.
 */
public class TunedKMeans extends LloydJob.SummingMapper {
    private static final int BUFFER_BYTES = 256 << 10;
    private static final VarHandle EIGHT_BYTES =
            MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    private static final long[] POWERS_OF_TEN = new long[9];
    private static final double[] TENTHS = new double[9];

    static {
        Arrays.setAll(POWERS_OF_TEN, power -> (long) Math.pow(10, power));
        Arrays.setAll(TENTHS, power -> Math.pow(10, -power));
    }

    private float[][] transposed;
    private float[] point;
    private float[] distances;

    @Override
    public void run(Context context) throws IOException, InterruptedException {
        setup(context);
        int paddedColumns = (columns + 3) / 4 * 4;
        transposed = new float[paddedColumns][centres.length];
        for (int cluster = 0; cluster < centres.length; cluster++) {
            for (int column = 0; column < columns; column++) {
                transposed[column][cluster] = centres[cluster][column];
            }
        }
        point = new float[paddedColumns];
        distances = new float[centres.length];

        FileSplit split = (FileSplit) context.getInputSplit();
        if (new CompressionCodecFactory(context.getConfiguration()).getCodec(split.getPath()) != null) {
            throw new IOException(split.getPath() + " is compressed; this job reads plain files only");
        }
        try (FSDataInputStream in = split.getPath().getFileSystem(context.getConfiguration()).open(split.getPath())) {
            in.seek(split.getStart());
            readSplit(in, split, context);
        }
        cleanup(context);
    }

    /** Takes the lines that start after the split's first byte, up to and including its end, as Hadoop does. */
    private void readSplit(FSDataInputStream in, FileSplit split, Context context) throws IOException {
        byte[] buffer = new byte[BUFFER_BYTES + 2 * Long.BYTES];
        boolean inForeignLine = split.getStart() > 0;
        long untilEnd = split.getLength();
        int length = 0;
        while (untilEnd >= 0) {
            if (length == BUFFER_BYTES) {
                throw new IOException("a line is longer than " + BUFFER_BYTES + " bytes");
            }
            int count = in.read(buffer, length, BUFFER_BYTES - length);
            if (count >= 0) {
                length += count;
            } else if (length > 0) {
                buffer[length++] = '\n';
            } else {
                return;
            }
            int wholeLines = length;
            while (wholeLines > 0 && buffer[wholeLines - 1] != '\n') {
                wholeLines--;
            }
            int position = 0;
            while (inForeignLine && position < wholeLines) {
                inForeignLine = buffer[position++] != '\n';
            }
            while (position < wholeLines && position <= untilEnd) {
                position = parsePoint(buffer, position);
                add(nearest(), point);
            }
            untilEnd -= position;
            length -= position;
            System.arraycopy(buffer, position, buffer, 0, length);
            context.progress();
        }
    }

    /** Returns where the next line starts. */
    private int parsePoint(byte[] text, int position) throws IOException {
        for (int column = 0; column < columns; column++) {
            int start = position;
            int negative = ((text[position] & 0xff ^ '-') - 1) >>> 31; // a branch would be mispredicted
            position += negative;
            long whole = (long) EIGHT_BYTES.get(text, position);
            int digits = countDigits(whole);
            position += digits;
            long mantissa = valueOfDigits(whole, digits);
            int decimals = 0;
            if (text[position] == '.') {
                long fraction = (long) EIGHT_BYTES.get(text, position + 1);
                decimals = countDigits(fraction);
                position += decimals + 1;
                mantissa = mantissa * POWERS_OF_TEN[decimals] + valueOfDigits(fraction, decimals);
            }
            if (digits > 0 && (text[position] == ',' || text[position] == '\n')) {
                point[column] = (float) (((mantissa ^ -negative) + negative) * TENTHS[decimals]);
            } else {
                position = parseUnusualField(text, start, column);
            }
            if ((text[position++] == '\n') != (column == columns - 1)) {
                throw new IOException("a line does not have " + columns + " columns");
            }
        }
        return position;
    }

    private static int countDigits(long characters) {
        long values = characters ^ 0x3030303030303030L;
        return Long.numberOfTrailingZeros((values | values + 0x0606060606060606L) & 0xf0f0f0f0f0f0f0f0L) >>> 3;
    }

    /** Joins neighbouring digits, then pairs, then fours, all within one word. */
    private static long valueOfDigits(long characters, int count) {
        int halfShift = 32 - 4 * count; // Java takes a shift by 64 for one by 0
        long value = (characters & 0x0f0f0f0f0f0f0f0fL) << halfShift << halfShift;
        value = (value * 10 + (value >>> 8)) & 0x00ff00ff00ff00ffL;
        value = (value * 100 + (value >>> 16)) & 0x0000ffff0000ffffL;
        return (value * 10000 + (value >>> 32)) & 0xffffffffL;
    }

    /** Exponents, spaces, and more than eight digits on a side of the point. */
    private int parseUnusualField(byte[] text, int start, int column) {
        int end = start;
        while (text[end] != ',' && text[end] != '\n') {
            end++;
        }
        point[column] = Float.parseFloat(new String(text, start, end - start, StandardCharsets.UTF_8));
        return end;
    }

    private int nearest() {
        Arrays.fill(distances, 0);
        for (int column = 0; column < point.length; column += 4) {
            addFourColumns(distances, transposed, point, column);
        }
        int nearest = 0;
        float least = distances[0];
        for (int cluster = 1; cluster < distances.length; cluster++) {
            if (distances[cluster] < least) {
                least = distances[cluster];
                nearest = cluster;
            }
        }
        return nearest;
    }

    /** With one column a pass, much of the time goes to loading and storing the sums. */
    private static void addFourColumns(float[] distances, float[][] transposed, float[] point, int column) {
        float[] first = transposed[column], second = transposed[column + 1];
        float[] third = transposed[column + 2], fourth = transposed[column + 3];
        float w = point[column], x = point[column + 1], y = point[column + 2], z = point[column + 3];
        for (int i = 0; i < distances.length; i++) {
            float a = first[i] - w, b = second[i] - x, c = third[i] - y, d = fourth[i] - z;
            distances[i] = Math.fma(a, a, Math.fma(b, b, Math.fma(c, c, Math.fma(d, d, distances[i]))));
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.exit(ToolRunner.run(new LloydJob(TunedKMeans.class), arguments));
    }
}
