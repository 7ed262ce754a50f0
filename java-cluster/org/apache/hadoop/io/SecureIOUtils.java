package org.apache.hadoop.io;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Stands in for Hadoop's class of this name, which under Kerberos needs the native library that Maven's jars lack.
 * That class checks that a file belongs to the job's user. Here all tasks run under the NodeManager's own account,
 * so there is no other owner to tell apart.
 */
public class SecureIOUtils {
    private static FileSystem local;

    public static class AlreadyExistsException extends IOException {
        private static final long serialVersionUID = 1;

        public AlreadyExistsException(String message) {
            super(message);
        }
    }

    public static RandomAccessFile openForRandomRead(File file, String mode, String owner, String group)
            throws IOException {
        return new RandomAccessFile(file, mode);
    }

    public static FSDataInputStream openFSDataInputStream(File file, String owner, String group) throws IOException {
        return local().open(new Path(file.getAbsolutePath()));
    }

    public static FileInputStream openForRead(File file, String owner, String group) throws IOException {
        return new FileInputStream(file);
    }

    public static FileOutputStream createForWrite(File file, int permissions) throws IOException {
        if (!file.createNewFile()) {
            throw new AlreadyExistsException(file + " exists already");
        }
        local().setPermission(new Path(file.getAbsolutePath()), new FsPermission((short) permissions));
        return new FileOutputStream(file);
    }

    private static synchronized FileSystem local() throws IOException {
        if (local == null) {
            local = FileSystem.getLocal(new Configuration()).getRaw();
        }
        return local;
    }
}
