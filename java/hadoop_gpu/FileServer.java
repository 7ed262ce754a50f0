package hadoop_gpu;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.security.MessageDigest;
import java.security.PrivilegedAction;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.StringUtils;

/**
 * Lends Hadoop's file systems to Python, on a loopback port. A map task's JVM runs one for its task, and the submitter
 * starts one through {@link #main}. A client sends the first half of a secret and gets the second; {@link FileSession}
 * describes what follows.
 */
public final class FileServer implements Closeable {
    private static final int HALF_SECRET_BYTES = 16;
    private static final int GREETING_MILLIS = 30_000;
    private static final int BACKLOG = 256;

    private final Configuration conf;
    private final UserGroupInformation user = UserGroupInformation.getCurrentUser();
    private final byte[] secret = new byte[2 * HALF_SECRET_BYTES];
    private final ServerSocket listener = new ServerSocket(0, BACKLOG, InetAddress.getByName("127.0.0.1"));
    private final Set<Socket> clients = ConcurrentHashMap.newKeySet();
    private final Map<String, FileSystem> fileSystems = new HashMap<>();

    FileServer(Configuration settings) throws IOException {
        conf = new Configuration(settings);
        // Python asks for large ranges from many threads. Reading ahead of those would only waste memory and requests.
        conf.set("fs.s3a.input.stream.type", "classic");
        conf.set("fs.s3a.experimental.input.fadvise", "random");
        new SecureRandom().nextBytes(secret);
        start(this::accept);
    }

    /** Takes the settings from standard input, where other users cannot see them, and ends when that does. */
    public static void main(String[] ignored) throws IOException {
        DataInputStream in = new DataInputStream(System.in);
        Configuration conf = new JobConf();
        for (int left = in.readInt(); left > 0; left--) {
            conf.set(FileSession.readText(in), FileSession.readText(in));
        }
        UserGroupInformation.setConfiguration(conf);
        System.out.println("\nhadoop_gpu serves files at " + new FileServer(conf).address() + ".");
        System.out.flush();
        in.read();
        System.exit(0);
    }

    /** {@code PORT SECRET}, with the secret in hexadecimal. */
    String address() {
        return listener.getLocalPort() + " " + StringUtils.byteToHexString(secret);
    }

    Configuration settings() {
        return conf;
    }

    /** Hadoop's shared instances would not have this server's settings. */
    synchronized FileSystem fileSystemOf(Path path) throws IOException {
        URI uri = path.toUri();
        String root = uri.getScheme() + "://" + uri.getAuthority();
        if (!fileSystems.containsKey(root)) {
            fileSystems.put(root, FileSystem.newInstance(uri, conf));
        }
        return fileSystems.get(root);
    }

    private void start(Runnable work) {
        PrivilegedAction<Void> action = () -> {
            work.run();
            return null;
        };
        Thread thread = new Thread(() -> user.doAs(action), "hadoop_gpu files");
        thread.setDaemon(true);
        thread.start();
    }

    private void accept() {
        try (ServerSocket open = listener) {
            while (true) {
                Socket client = open.accept();
                clients.add(client);
                start(() -> serve(client));
            }
        } catch (IOException closed) {
            // Clients are refused from now on, and report that.
        }
    }

    private void serve(Socket client) {
        try (Socket open = client) {
            open.setTcpNoDelay(true);
            open.setSoTimeout(GREETING_MILLIS);
            DataInputStream in = new DataInputStream(new BufferedInputStream(open.getInputStream()));
            DataOutputStream out = new DataOutputStream(new BufferedOutputStream(open.getOutputStream()));
            byte[] offered = new byte[HALF_SECRET_BYTES];
            in.readFully(offered);
            if (!MessageDigest.isEqual(offered, Arrays.copyOf(secret, HALF_SECRET_BYTES))) {
                return;
            }
            open.setSoTimeout(0);
            out.write(secret, HALF_SECRET_BYTES, HALF_SECRET_BYTES);
            out.flush();
            try (FileSession session = new FileSession(this, in, out)) {
                session.answerAll();
            }
        } catch (IOException gone) {
            // This is how every connection ends.
        } finally {
            clients.remove(client);
        }
    }

    @Override
    public synchronized void close() {
        IOUtils.closeStream(listener);
        clients.forEach(IOUtils::closeSocket);
        fileSystems.values().forEach(IOUtils::closeStream);
    }
}
