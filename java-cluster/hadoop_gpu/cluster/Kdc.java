package hadoop_gpu.cluster;

import java.io.File;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import org.apache.kerby.kerberos.kerb.server.KdcConfigKey;
import org.apache.kerby.kerberos.kerb.server.SimpleKdcServer;

/**
 * A Kerberos KDC. Its arguments are SECRET_FILE REALM HOST PORT TICKET_SECONDS, and then PRINCIPAL KEYTAB for each
 * principal. Keys come from the secret, so keytabs stay valid when it starts again. It listens once all are written.
 */
public final class Kdc {
    private Kdc() {}

    public static void main(String[] arguments) throws Exception {
        Path secretFile = Paths.get(arguments[0]);
        String secret = new String(Files.readAllBytes(secretFile), StandardCharsets.US_ASCII);
        SimpleKdcServer kdc = new SimpleKdcServer();
        kdc.setWorkDir(Files.createDirectories(secretFile.resolveSibling("kdc")).toFile());
        kdc.setKdcRealm(arguments[1]);
        kdc.setKdcHost(arguments[2]);
        kdc.setKdcTcpPort(Integer.parseInt(arguments[3]));
        kdc.setAllowUdp(false);
        kdc.getKdcConfig().setLong(KdcConfigKey.MAXIMUM_TICKET_LIFETIME, Long.parseLong(arguments[4]));
        kdc.getKdcConfig().setLong(KdcConfigKey.MINIMUM_TICKET_LIFETIME, 1L);
        kdc.getKdcConfig().setString(KdcConfigKey.ENCRYPTION_TYPES, "aes128-cts-hmac-sha1-96");
        kdc.init();
        for (int at = 5; at < arguments.length; at += 2) {
            String principal = arguments[at] + "@" + arguments[1];
            kdc.createPrincipal(principal, secret + principal);
            File partial = new File(arguments[at + 1] + ".partial");
            Files.deleteIfExists(partial.toPath());
            kdc.exportPrincipal(principal, partial);
            Files.move(partial.toPath(), Paths.get(arguments[at + 1]), StandardCopyOption.ATOMIC_MOVE);
        }
        kdc.start();
        Thread.currentThread().join();
    }
}
