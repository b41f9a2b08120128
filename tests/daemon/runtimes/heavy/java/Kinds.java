import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.zip.Deflater;

/** Runs each kind of frame for that many milliseconds of CPU time, under a method of its own. */
public final class Kinds {
    interface Shape {
        int size(int seed);
    }

    static volatile int result;
    static final byte[] BYTES = new byte[1 << 16];
    static final byte[] OUTPUT = new byte[1 << 17];
    static final Shape[] SHAPES = {seed -> seed + 1, seed -> seed * 3, seed -> seed ^ 5, seed -> -seed};

    static void copies() {
        for (int turn = 0; turn < 200; turn++) System.arraycopy(BYTES, 0, OUTPUT, turn, 60000);
    }

    static void callsC() {
        Deflater deflater = new Deflater();
        deflater.setInput(BYTES);
        deflater.finish();
        result = deflater.deflate(OUTPUT);
        deflater.end();
    }

    static void dispatches() {
        int value = result;
        for (int turn = 0; turn < 20000; turn++) value = SHAPES[turn & 3].size(value);
        result = value;
    }

    static int descend(int depth) {
        if (depth == 0) throw new IllegalStateException();
        return descend(depth - 1) + 1;
    }

    static void fails() {
        try {
            result = descend(20);
        } catch (IllegalStateException expected) {
            result++;
        }
    }

    static void allocates() {
        var map = new HashMap<Integer, String>();
        for (int key = 0; key < 2000; key++) map.put(key, Integer.toString(key));
        result = map.size();
    }

    static class Plain {
        int step() {
            return 1;
        }
    }

    static class Other extends Plain {
        int step() {
            return 2;
        }
    }

    static Plain stepper = new Plain();

    static void loadsAndSpins(long nanoseconds) {
        if (nanoseconds == 0) return;
        stepper = Loader.other();
        repeat(nanoseconds, Kinds::dispatches);
    }

    static final class Loader {
        static Plain other() {
            return Other.class.cast(make());
        }

        static Object make() {
            return new Other();
        }
    }

    /** Compiled on the premise that Plain has no subclass, and deoptimised while it waits. */
    static int deoptimised(long nanoseconds) {
        int value = stepper.step();
        loadsAndSpins(nanoseconds);
        return value + stepper.step();
    }

    static void repeat(long nanoseconds, Runnable work) {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + nanoseconds;
        while (threads.getCurrentThreadCpuTime() < end) work.run();
    }

    /** After a yield, only the newest frames of a virtual thread come back to the stack. */
    static void yields(int depth) {
        if (depth > 0) {
            yields(depth - 1);
            return;
        }
        for (int turn = 0; turn < 4000; turn++) {
            if (turn == 2000) Thread.yield();
            dispatches();
        }
    }

    public static void main(String[] arguments) throws Exception {
        long nanoseconds = Long.parseLong(arguments[0]) * 1000000;
        repeat(nanoseconds, Kinds::copies);
        repeat(nanoseconds, Kinds::callsC);
        repeat(nanoseconds, Kinds::dispatches);
        for (int turn = 0; turn < 50000; turn++) result = deoptimised(0);
        result = deoptimised(nanoseconds);
        if (Runtime.version().feature() >= 21) {
            var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
            ((Thread) start.invoke(null, (Runnable) () -> yields(30))).join();
        }
        // These cause collections, which cost the names of code that the daemon has not read yet.
        for (int round = 0; round < 4; round++) {
            Gate.pass("round" + round);
            repeat(nanoseconds >> (3 - round), Kinds::fails);
            repeat(nanoseconds >> (3 - round), Kinds::allocates);
        }
        Gate.pass("done");
    }
}
