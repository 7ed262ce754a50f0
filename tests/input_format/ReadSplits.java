import hadoop_gpu.BlockInputFormat;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapred.*;

/**
 * Reads each split named on stdin (PATH START LENGTH BLOCK_BYTES DELIMITER_BASE64) with BlockInputFormat and with
 * LineRecordReader. Prints the frames, a "progress" frame after each, and then the lines as "line" frames.
 */
public class ReadSplits {
    static final PrintStream out = new PrintStream(new BufferedOutputStream(System.out));

    public static void main(String[] arguments) throws IOException {
        JobConf job = new JobConf();
        BufferedReader cases = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = cases.readLine()) != null; ) {
            String[] fields = line.split("\t", -1);
            long start = Long.parseLong(fields[1]);
            FileSplit split = new FileSplit(new Path("file:" + fields[0]), start, Long.parseLong(fields[2]), new String[0]);
            byte[] delimiter = Base64.getDecoder().decode(fields[4]);
            job.set("hadoop_gpu.block.bytes", fields[3]);
            job.set("textinputformat.record.delimiter", new String(delimiter, StandardCharsets.UTF_8));
            try {
                printFrames(job, split);
                printLines(new LineRecordReader(job, split, delimiter.length == 0 ? null : delimiter));
            } catch (IOException error) {
                print("error 0", new Text(error.getMessage()));
            }
            print("end 0", new Text());
        }
        out.flush();
    }

    static void printFrames(JobConf job, FileSplit split) throws IOException {
        BlockInputFormat format = new BlockInputFormat();
        try (RecordReader<Text, BytesWritable> frames = format.getRecordReader(split, job, Reporter.NULL)) {
            Text key = frames.createKey();
            BytesWritable value = frames.createValue();
            while (frames.next(key, value)) {
                write(key.toString(), value);
                print("progress " + (int) (100 * frames.getProgress()), new Text());
            }
        }
    }

    static void printLines(LineRecordReader lines) throws IOException {
        LongWritable offset = new LongWritable();
        Text text = new Text();
        while (lines.next(offset, text)) {
            print("line " + offset, text);
        }
        lines.close();
    }

    static void print(String kindAndOffset, Text value) {
        write(kindAndOffset + " 0 " + value.getLength() + " -", value);
    }

    static void write(String key, BinaryComparable value) {
        out.print(key + "\t");
        out.write(value.getBytes(), 0, value.getLength());
        out.print("\n");
    }
}
