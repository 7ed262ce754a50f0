package hadoop_gpu;

import java.io.IOException;
import java.io.InputStream;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.io.BytesWritable;

/** All of a file in which only the task can find the records. The last block is empty. */
final class RawBlocks implements Blocks {
    private final FSDataInputStream file;
    private final InputStream in;
    private final int blockBytes;
    private long offset;
    private boolean finished;

    RawBlocks(FSDataInputStream file, InputStream in, int blockBytes) {
        this.file = file;
        this.in = in;
        this.blockBytes = blockBytes;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public boolean next(BytesWritable block) throws IOException {
        if (finished) {
            return false;
        }
        block.setSize(0);
        Piece.fill(in, block, blockBytes);
        offset += block.getLength();
        finished = block.getLength() == 0;
        return true;
    }

    @Override
    public boolean mayEndInsideRecord() {
        return true;
    }

    @Override
    public long filePosition() throws IOException {
        return file.getPos();
    }

    @Override
    public void close() throws IOException {
        in.close();
    }
}
