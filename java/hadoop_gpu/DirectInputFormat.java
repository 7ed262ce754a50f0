package hadoop_gpu;

/** Tells a task only which bytes are its own, and sends blocks of what it cannot read itself. */
public class DirectInputFormat extends BlockInputFormat {
    @Override
    boolean offersRanges() {
        return true;
    }
}
