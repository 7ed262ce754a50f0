import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/**
 * An HDFS with no Kerberos, in one JVM and in the folder that the argument names. It has an encryption zone, /zone, and a
 * folder with the XOR erasure code, /xor. It prints its RPC and web ports, and ends with its standard input.
 */
public final class OpenHdfs {
    private static final String ANY_PORT = "127.0.0.1:0";
    private static final String XOR = "XOR-2-1-1024k";
    private static final int NODES = 3;

    public static void main(String[] words) {
        try {
            serve(words);
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void serve(String[] words) throws Exception {
        Configuration conf = new HdfsConfiguration();
        conf.set("hadoop.tmp.dir", words[0]);
        conf.set("hadoop.security.key.provider.path", "jceks://file" + words[0] + "/keys.jceks");
        conf.set("fs.defaultFS", "hdfs://" + ANY_PORT);
        conf.set("dfs.replication", "1");
        conf.set("dfs.namenode.redundancy.considerLoad", "false");
        conf.set("dfs.namenode.redundancy.interval.seconds", "1h"); // A block that a test removes stays lost.
        for (String name : "namenode.http-address datanode.address datanode.http.address datanode.ipc.address".split(" ")) {
            conf.set("dfs." + name, ANY_PORT);
        }
        conf.set("dfs.datanode.hostname", "127.0.0.1");
        DefaultMetricsSystem.setMiniClusterMode(true);
        NameNode.format(conf);
        NameNode nameNode = NameNode.createNameNode(new String[0], conf);
        int port = nameNode.getNameNodeAddress().getPort();
        conf.set("fs.defaultFS", "hdfs://127.0.0.1:" + port);
        for (int node = 0; node < NODES; node++) {
            Configuration own = new Configuration(conf);
            own.set("dfs.datanode.data.dir", words[0] + "/blocks" + node);
            DataNode.createDataNode(new String[0], own);
        }
        DistributedFileSystem files = (DistributedFileSystem) FileSystem.get(conf);
        KeyProvider keys = nameNode.getNamesystem().getProvider();
        keys.createKey("key", KeyProvider.options(conf));
        keys.flush();
        files.mkdirs(new Path("/zone"));
        files.createEncryptionZone(new Path("/zone"), "key");
        files.mkdirs(new Path("/xor"));
        files.enableErasureCodingPolicy(XOR);
        files.setErasureCodingPolicy(new Path("/xor"), XOR);
        while (files.getDataNodeStats(DatanodeReportType.LIVE).length < NODES) {
            Thread.sleep(50);
        }
        System.out.println("ports " + port + " " + nameNode.getHttpAddress().getPort());
        System.in.read();
    }
}
