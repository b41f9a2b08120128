import java.io.File;
import java.lang.management.ManagementFactory;

/** Prints its pid and burns CPU time. Given a file too, then makes it and waits to be killed. */
public final class Hot {
    static int innerLoop(int seed) {
        int value = seed;
        for (int turn = 0; turn < 200000; turn++) {
            value = value * 31 + turn;
        }
        return value;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(ProcessHandle.current().pid());
        long nanoseconds = Long.parseLong(arguments[0]) * 1000000;
        int value = 1;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < nanoseconds) {
            value = innerLoop(value);
        }
        if (arguments.length > 1 && new File(arguments[1]).createNewFile()) {
            Thread.sleep(120000 + (value & 1));
        }
    }
}
