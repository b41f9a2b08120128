import java.io.File;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;

/**
 * Loads two like classes from the folder "dropped" in turn, runs each in a thread of its name, and
 * has it unloaded. So each comes to lie where the other was. The rounds vary in length.
 */
public final class Churn {
    public static long cpuTime() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    public static volatile long nanoseconds;

    public static final class Ping implements Runnable {
        static volatile int result;

        static int work(int value) {
            for (int turn = 0; turn < 2000; turn++) value = value * 31 ^ turn;
            return value;
        }

        public void run() {
            while (cpuTime() < nanoseconds) {
                for (int turn = 0; turn < 20; turn++) result = work(result);
            }
        }
    }

    public static final class Pong implements Runnable {
        static volatile int result;

        static int work(int value) {
            for (int turn = 0; turn < 2000; turn++) value = value * 31 ^ turn;
            return value;
        }

        public void run() {
            while (cpuTime() < nanoseconds) {
                for (int turn = 0; turn < 20; turn++) result = work(result);
            }
        }
    }

    static void runAndDrop(String name) throws Exception {
        try (var loader = new URLClassLoader(new URL[] {new File("dropped/").toURI().toURL()})) {
            var task = (Runnable) loader.loadClass("Churn$" + name).getConstructor().newInstance();
            Thread thread = new Thread(task, name);
            thread.start();
            thread.join();
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0; round < 40; round++) {
            nanoseconds = round % 19 == 18 ? 500000000 : 12000000;
            runAndDrop(round % 2 == 0 ? "Ping" : "Pong");
            if (round % 19 == 18) Thread.sleep(300);
            System.gc();
        }
        Gate.pass("done");
    }
}
