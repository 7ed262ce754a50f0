import java.io.IOException;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.util.ToolRunner;

/** K-means as most people write it: String.split, Float.parseFloat and plain loops. */
public class TypicalKMeans extends LloydJob.SummingMapper {
    @Override
    protected void map(LongWritable offset, Text line, Context context) throws IOException {
        float[] point = LloydJob.parseFloats(line.toString());
        if (point.length != columns) {
            throw new IOException("the line at byte " + offset + " does not have " + columns + " columns");
        }
        int nearest = 0;
        float least = Float.POSITIVE_INFINITY;
        for (int cluster = 0; cluster < centres.length; cluster++) {
            float[] centre = centres[cluster];
            float distance = 0;
            for (int column = 0; column < point.length; column++) {
                float difference = point[column] - centre[column];
                distance += difference * difference;
            }
            if (distance < least) {
                least = distance;
                nearest = cluster;
            }
        }
        add(nearest, point);
    }

    public static void main(String[] arguments) throws Exception {
        System.exit(ToolRunner.run(new LloydJob(TypicalKMeans.class), arguments));
    }
}
