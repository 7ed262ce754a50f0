import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.Tool;

/**
 * One Lloyd iteration, less the mapper's inner loops. Writes "cluster TAB count,mean0,mean1,..." for each cluster
 * that has points. The centres are a local CSV file.
 */
final class LloydJob extends Configured implements Tool {
    private static final String CENTRES = "kmeans.centres";

    private final Class<? extends SummingMapper> mapper;

    LloydJob(Class<? extends SummingMapper> mapper) {
        this.mapper = mapper;
    }

    @Override
    public int run(String[] arguments) throws Exception {
        if (arguments.length != 3) {
            System.err.println("arguments: [-D NAME=VALUE]... CENTRES_CSV INPUT OUTPUT");
            return 2;
        }
        getConf().set(CENTRES, String.join(";", Files.readAllLines(Paths.get(arguments[0]))));
        Job job = Job.getInstance(getConf(), mapper.getName());
        job.setJarByClass(mapper);
        job.setMapperClass(mapper);
        job.setMapOutputKeyClass(IntWritable.class);
        job.setMapOutputValueClass(BytesWritable.class);
        job.setReducerClass(MeanReducer.class);
        job.setOutputKeyClass(IntWritable.class);
        job.setOutputValueClass(Text.class);
        FileInputFormat.addInputPath(job, new Path(arguments[1]));
        FileOutputFormat.setOutputPath(job, new Path(arguments[2]));
        return job.waitForCompletion(true) ? 0 : 1;
    }

    /** Combines in the mapper: each task emits one count and sum per cluster. */
    abstract static class SummingMapper extends Mapper<LongWritable, Text, IntWritable, BytesWritable> {
        float[][] centres;
        int columns;
        private double[][] sums;
        private long[] counts;

        @Override
        protected void setup(Context context) {
            centres = readCentres(context.getConfiguration());
            columns = centres[0].length;
            sums = new double[centres.length][columns];
            counts = new long[centres.length];
        }

        final void add(int cluster, float[] point) {
            counts[cluster]++;
            double[] sum = sums[cluster];
            for (int column = 0; column < sum.length; column++) {
                sum[column] += point[column];
            }
        }

        @Override
        protected void cleanup(Context context) throws IOException, InterruptedException {
            for (int cluster = 0; cluster < centres.length; cluster++) {
                if (counts[cluster] > 0) {
                    ByteBuffer partial = ByteBuffer.allocate(Long.BYTES + Double.BYTES * columns);
                    partial.putLong(counts[cluster]).asDoubleBuffer().put(sums[cluster]);
                    context.write(new IntWritable(cluster), new BytesWritable(partial.array()));
                }
            }
        }

        private static float[][] readCentres(Configuration conf) {
            String[] rows = conf.get(CENTRES).split(";");
            float[][] centres = new float[rows.length][];
            for (int row = 0; row < rows.length; row++) {
                centres[row] = parseFloats(rows[row]);
            }
            return centres;
        }
    }

    static float[] parseFloats(String line) {
        String[] fields = line.split(",");
        float[] numbers = new float[fields.length];
        for (int i = 0; i < fields.length; i++) {
            numbers[i] = Float.parseFloat(fields[i]);
        }
        return numbers;
    }

    static final class MeanReducer extends Reducer<IntWritable, BytesWritable, IntWritable, Text> {
        @Override
        protected void reduce(IntWritable cluster, Iterable<BytesWritable> partials, Context context)
                throws IOException, InterruptedException {
            long count = 0;
            double[] total = null;
            for (BytesWritable partial : partials) {
                ByteBuffer bytes = ByteBuffer.wrap(partial.getBytes(), 0, partial.getLength());
                count += bytes.getLong();
                DoubleBuffer sum = bytes.asDoubleBuffer();
                if (total == null) {
                    total = new double[sum.remaining()];
                }
                for (int column = 0; column < total.length; column++) {
                    total[column] += sum.get(column);
                }
            }
            StringBuilder line = new StringBuilder().append(count);
            for (double sum : total) {
                line.append(',').append(sum / count);
            }
            context.write(cluster, new Text(line.toString()));
        }
    }
}
