package hadoop_gpu.cluster;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.util.Properties;
import javax.servlet.ServletException;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authentication.client.AuthenticationException;
import org.apache.hadoop.security.authentication.server.AuthenticationToken;
import org.apache.hadoop.security.authentication.server.KerberosAuthenticationHandler;

/**
 * Lets a browser with no Kerberos in, as the cluster's owner, if the address has the cluster's key. Hadoop then gives
 * it a signed cookie, which all the daemons accept.
 */
public final class KeyOrKerberos extends KerberosAuthenticationHandler {
    private byte[] parameter;

    @Override
    public void init(Properties settings) throws ServletException {
        super.init(settings);
        try {
            byte[] key = Files.readAllBytes(Paths.get(settings.getProperty("key.file")));
            parameter = ("key=" + new String(key, StandardCharsets.US_ASCII)).getBytes(StandardCharsets.US_ASCII);
        } catch (IOException error) {
            throw new ServletException(error);
        }
    }

    @Override
    public AuthenticationToken authenticate(HttpServletRequest request, HttpServletResponse response)
            throws IOException, AuthenticationException {
        // getParameter would consume the body of a form.
        for (String given : String.valueOf(request.getQueryString()).split("&")) {
            if (MessageDigest.isEqual(parameter, given.getBytes(StandardCharsets.UTF_8))) {
                UserGroupInformation owner = UserGroupInformation.getLoginUser();
                return new AuthenticationToken(owner.getShortUserName(), owner.getUserName(), getType());
            }
        }
        return super.authenticate(request, response);
    }
}
