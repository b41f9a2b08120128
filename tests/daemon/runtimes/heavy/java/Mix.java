import java.lang.management.ManagementFactory;
import java.util.TreeMap;

/**
 * Spends that many milliseconds of CPU time in a mix of methods. It makes few calls, since Flight
 * Recorder drops the samples that fall where a frame is being made or left.
 */
public final class Mix {
    static volatile long result;
    static final TreeMap<Integer, Integer> TREE = new TreeMap<>();
    static final Integer[] KEYS = new Integer[64];

    static long scramble(long value) {
        for (long turn = 0; turn < 40; turn++) value = value * 31 ^ value >>> 7;
        return value;
    }

    static long divide(long value) {
        for (long turn = 3; turn < 20; turn++) value += value / turn ^ turn;
        return value;
    }

    static long countBits(long value) {
        long bits = 0;
        for (; value != 0; value >>>= 1) bits += value & 1;
        return bits;
    }

    static long round(long value) {
        value = scramble(value);
        value = divide(value);
        value += countBits(value);
        return value + TREE.get(KEYS[(int) value & 63]);
    }

    public static void main(String[] arguments) throws Exception {
        for (int key = 0; key < KEYS.length; key++) TREE.put(KEYS[key] = key, key);
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + Long.parseLong(arguments[0]) * 1000000;
        while (threads.getCurrentThreadCpuTime() < end) {
            for (int turn = 0; turn < 20000; turn++) result = round(result + turn);
        }
        Gate.pass("done");
    }
}
