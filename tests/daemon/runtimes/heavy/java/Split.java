import java.lang.management.ManagementFactory;
import java.util.function.IntUnaryOperator;

/** Spends that many milliseconds of CPU time, three quarters in heavy() and one in light(). */
public final class Split {
    static volatile int result;

    static int heavy(int value, long turns) {
        for (long turn = 0; turn < turns; turn++) value = value * 31 ^ value >>> 7;
        return value;
    }

    static int light(int value, long turns) {
        for (long turn = 0; turn < turns; turn++) value = value * 31 ^ value >>> 7;
        return value;
    }

    static int both(int value) {
        value = heavy(value, 3000);
        return light(value, 1000);
    }

    static void café𝒜(long nanoseconds) {
        IntUnaryOperator operator = value -> both(value);
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + nanoseconds;
        while (threads.getCurrentThreadCpuTime() < end) {
            for (int turn = 0; turn < 200; turn++) result = operator.applyAsInt(result + 1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 1) Gate.pass(arguments[1]);
        café𝒜(Long.parseLong(arguments[0]) * 1000000);
        Gate.pass("done");
    }
}
