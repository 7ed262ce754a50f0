package hadoop_gpu;

import java.io.ByteArrayOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.fs.EtagSource;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.ParentNotDirectoryException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StreamCapabilities;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.io.MD5Hash;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;

/**
 * One connection to a {@link FileServer}. A request is an action, a url and data, each after its length, and then an
 * offset and a count. A reply is whether the action failed, a length, and then the result or the cause.
 *
 * <pre>
 * status, list       entries: size, block size, version, whether it is a folder, and name. A missing path has none
 * read               up to count bytes from offset. The data names this opening of the file, whose stream is kept
 * share              the url is the path of {@link SharedMemory}, and the data its sign. From then on, what is read
 *                    goes there, and only its length is sent
 * decompress, next   opens a file with the codec that its name has, and gives one byte if there is one; its next bytes
 * create, write, end the one file that this connection writes
 * mkdirs, delete
 * rename             the data is the new url
 * </pre>
 */
final class FileSession implements Closeable {
    private static final int MAX_BYTES = 16 << 20;
    private static final int MAX_CAUSES = 20;
    private static final int STEP_BYTES = 128 << 10;

    private final FileServer server;
    private final DataInputStream in;
    private final DataOutputStream out;
    private byte[] buffer = new byte[0];
    private ByteBuffer shared;
    private String opening;
    private InputStream reading;
    private OutputStream writing;

    FileSession(FileServer server, DataInputStream in, DataOutputStream out) {
        this.server = server;
        this.in = in;
        this.out = out;
    }

    static String readText(DataInputStream in) throws IOException {
        return new String(readBytes(in), StandardCharsets.UTF_8);
    }

    private static byte[] readBytes(DataInputStream in) throws IOException {
        byte[] bytes = new byte[checked(in.readInt())];
        in.readFully(bytes);
        return bytes;
    }

    private static int checked(int length) throws IOException {
        if (length < 0 || length > MAX_BYTES) {
            throw new IOException("a request has the length " + length);
        }
        return length;
    }

    /** Ends with an exception when the client has gone. */
    void answerAll() throws IOException {
        while (true) {
            String action = readText(in);
            String url = readText(in);
            byte[] data = readBytes(in);
            long offset = in.readLong();
            int count = checked(in.readInt());
            int length;
            boolean failed = false;
            try {
                length = act(action, new Path(url), data, offset, count);
            } catch (Throwable error) { // A connector that lacks a jar fails with an Error.
                failed = true;
                stopReading();
                length = reply(describe(error).getBytes(StandardCharsets.UTF_8));
            }
            out.writeBoolean(failed);
            out.writeInt(length);
            if (failed || shared == null || !action.equals("read")) {
                out.write(buffer, 0, length);
            }
            out.flush();
        }
    }

    /** Returns how many bytes of the buffer are the result. */
    private int act(String action, Path path, byte[] data, long offset, int count) throws Throwable {
        if (action.equals("share")) {
            shared = SharedMemory.map(path.toString(), data);
            return 0;
        }
        FileSystem files = server.fileSystemOf(path);
        switch (action) {
            case "status":
                return entries(files, statusOf(files, path));
            case "list":
                return entries(files, files.listStatus(path));
            case "read":
                return read(open(files, path, new String(data, StandardCharsets.UTF_8)), offset, count);
            case "decompress":
                return reply(new byte[decompress(files, path) ? 1 : 0]);
            case "next":
                return next(count);
            case "create":
                writing = files.create(path, false);
                return 0;
            case "write":
                writing.write(data);
                return 0;
            case "end":
                writing.close();
                writing = null;
                return 0;
            case "mkdirs":
                return require(files.mkdirs(path));
            case "rename":
                return require(rename(files, path, new Path(new String(data, StandardCharsets.UTF_8))));
            case "delete":
                return require(statusOf(files, path).length == 0 || files.delete(path, true) || !files.exists(path));
            default:
                throw new IOException("there is no action " + action);
        }
    }

    private static FileStatus[] statusOf(FileSystem files, Path path) throws IOException {
        try {
            return new FileStatus[] {files.getFileStatus(path)};
        } catch (IOException error) {
            // HDFS reports a path below a file as a matter of permissions.
            if (error instanceof FileNotFoundException
                    || error instanceof ParentNotDirectoryException
                    || String.valueOf(error.getMessage()).contains("(is not a directory)")) {
                return new FileStatus[0];
            }
            throw error;
        }
    }

    private int entries(FileSystem files, FileStatus[] statuses) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream entries = new DataOutputStream(bytes);
        for (FileStatus listed : statuses) {
            // ViewFS lists its mount points as links.
            FileStatus[] targets = listed.isSymlink() ? statusOf(files, listed.getPath()) : new FileStatus[0];
            FileStatus status = targets.length > 0 ? targets[0] : listed;
            if (status.getLen() < 0) {
                throw new IOException("its file system does not tell the sizes of files; copy the data elsewhere");
            }
            byte[] name = listed.getPath().getName().getBytes(StandardCharsets.UTF_8);
            entries.writeLong(status.getLen());
            entries.writeLong(status.getBlockSize());
            entries.writeLong(versionOf(status));
            entries.writeBoolean(status.isDirectory());
            entries.writeInt(name.length);
            entries.write(name);
        }
        return reply(bytes.toByteArray());
    }

    /** An object store keeps times only to the second, but its tags change with the content. */
    private static long versionOf(FileStatus status) {
        String tag = status instanceof EtagSource ? ((EtagSource) status).getEtag() : null;
        return tag == null || tag.isEmpty() ? status.getModificationTime() : MD5Hash.digest(tag).halfDigest();
    }

    private FSDataInputStream open(FileSystem files, Path path, String wanted) throws IOException {
        if (!wanted.equals(opening)) {
            stopReading();
            reading = files.open(path);
            opening = wanted;
        }
        return (FSDataInputStream) reading;
    }

    private int read(FSDataInputStream file, long offset, int count) throws IOException {
        if (shared == null) {
            file.seek(offset);
            return next(count);
        }
        ByteBuffer target = shared.duplicate();
        target.limit(count);
        // After a seek, a DataNode sends the whole rest of its block, and the next seek costs the connection.
        if (file.hasCapability(StreamCapabilities.PREADBYTEBUFFER)) {
            return Math.max(file.read(offset, target), 0);
        }
        file.seek(offset);
        for (int more; (more = next(Math.min(STEP_BYTES, target.remaining()))) > 0; ) {
            target.put(buffer, 0, more);
        }
        return target.position();
    }

    private boolean decompress(FileSystem files, Path path) throws IOException {
        stopReading();
        CompressionCodec codec = Piece.codecOf(path, new CompressionCodecFactory(server.settings()));
        if (codec != null) {
            reading = Piece.decompress(files.open(path), codec);
        }
        return codec != null;
    }

    private int next(int count) throws IOException {
        if (buffer.length < count) {
            buffer = new byte[count];
        }
        int filled = 0;
        for (int more; filled < count && (more = reading.read(buffer, filled, count - filled)) > 0; ) {
            filled += more;
        }
        return filled;
    }

    /** Only some file systems offer the rename that fails, in one step, if the target exists. */
    private static boolean rename(FileSystem files, Path source, Path target) throws Throwable {
        Method strict;
        try {
            strict = files.getClass().getMethod("rename", Path.class, Path.class, Options.Rename[].class);
        } catch (NoSuchMethodException absent) {
            return files.rename(source, target);
        }
        try {
            strict.invoke(files, source, target, new Options.Rename[] {Options.Rename.NONE});
        } catch (InvocationTargetException wrapped) {
            throw wrapped.getCause();
        }
        return true;
    }

    private static int require(boolean isDone) throws IOException {
        if (!isDone) {
            throw new IOException("the file system refused, and gave no cause");
        }
        return 0;
    }

    private int reply(byte[] bytes) {
        buffer = bytes;
        return bytes.length;
    }

    /** On one line: what Hadoop says, and the deepest cause if that adds to it. */
    private static String describe(Throwable error) {
        Throwable root = error;
        for (int depth = 0; root.getCause() != null && depth < MAX_CAUSES; depth++) {
            root = root.getCause();
        }
        String outer = firstLine(error);
        String inner = firstLine(root);
        String text = outer.contains(inner) ? outer : outer.isEmpty() ? inner : outer + ": " + inner;
        return root.getClass() == IOException.class ? text : text + " (" + root.getClass().getSimpleName() + ")";
    }

    private static String firstLine(Throwable error) {
        return error.getMessage() == null ? "" : error.getMessage().trim().split("\n", 2)[0];
    }

    private void stopReading() {
        IOUtils.closeStream(reading);
        reading = null;
        opening = null;
    }

    @Override
    public void close() {
        stopReading();
        IOUtils.closeStream(writing);
    }
}
