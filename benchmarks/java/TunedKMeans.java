import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.hadoop.util.ToolRunner;

/**
 * K-means tuned for the JVM. It reads its split in bulk, parses the bytes in place, and measures distances in
 * loops over transposed centres, which C2 vectorises. Nothing is allocated per record.
 */
public class TunedKMeans extends LloydJob.SummingMapper {
    private static final int BUFFER_BYTES = 256 << 10;
    private static final int MAX_DIGITS = 18;
    private static final double[] TENTHS = new double[MAX_DIGITS + 1];

    static {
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
        byte[] buffer = new byte[BUFFER_BYTES + 1];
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
            int negative = text[position] == '-' ? 1 : 0;
            position += negative;
            long mantissa = 0;
            int digit;
            for (; (digit = text[position] - '0') >= 0 && digit <= 9; position++) {
                mantissa = mantissa * 10 + digit;
            }
            int digits = position - start - negative;
            int decimals = 0;
            if (text[position] == '.') {
                int firstDecimal = ++position;
                for (; (digit = text[position] - '0') >= 0 && digit <= 9; position++) {
                    mantissa = mantissa * 10 + digit;
                }
                decimals = position - firstDecimal;
                digits += decimals;
            }
            if (digits > 0 && digits <= MAX_DIGITS && (text[position] == ',' || text[position] == '\n')) {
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
