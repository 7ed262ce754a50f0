package hadoop_gpu;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;

/** Memory that Python has made, through which a file's bytes reach it more cheaply than through a socket. */
final class SharedMemory {
    private SharedMemory() {}

    /** In another namespace the path may name a stranger's file, so the memory must start with a random sign. */
    static ByteBuffer map(String name, byte[] sign) throws IOException {
        Path path = Paths.get(name);
        if (sign.length > 0 && Files.isRegularFile(path)) {
            try (FileChannel file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
                ByteBuffer top = ByteBuffer.allocate(sign.length);
                if (file.read(top, 0) == sign.length && Arrays.equals(top.array(), sign)) {
                    return file.map(FileChannel.MapMode.READ_WRITE, 0, file.size());
                }
            }
        }
        throw new IOException(name + " is not the client's memory");
    }
}
