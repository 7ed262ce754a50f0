import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/** Runs stock Streaming jobs in one JVM. Each line of the file holds one job's arguments, with NULs between them. */
public class StockJobs {
    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Paths.get(arguments[0]))) {
            if (ToolRunner.run(new StreamJob(), line.split("\0")) != 0) {
                System.exit(1);
            }
        }
        System.exit(0);
    }
}
