import java.lang.reflect.Field;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Prints a line "OLD CURRENT" for each name that Hadoop deprecates. */
public class DeprecatedNames {
    public static void main(String[] arguments) throws Exception {
        // Each of these classes registers its own names as it is loaded.
        new JobConf();
        new HdfsConfiguration();
        new YarnConfiguration();
        Object context = ((AtomicReference<?>) field(new Configuration(), "deprecationContext")).get();
        Map<?, ?> table = new TreeMap<>((Map<?, ?>) field(context, "deprecatedKeyMap"));
        for (Map.Entry<?, ?> entry : table.entrySet()) {
            System.out.println(entry.getKey() + " " + String.join(",", (String[]) field(entry.getValue(), "newKeys")));
        }
    }

    private static Object field(Object owner, String name) throws Exception {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }
}
