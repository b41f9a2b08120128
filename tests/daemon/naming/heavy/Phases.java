import java.io.File;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;

/** Prints its pid, and runs two like classes from the folder "phases", unloading each after it. */
public final class Phases {
    public static boolean goesOn() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < 1000000000;
    }

    public static final class Early implements Runnable {
        static volatile int result;

        static int work(int value) {
            for (int turn = 0; turn < 200000; turn++) {
                value = value * 31 + turn;
            }
            return value;
        }

        public void run() {
            while (goesOn()) {
                result = work(result);
            }
        }
    }

    public static final class Late implements Runnable {
        static volatile int result;

        static int work(int value) {
            for (int turn = 0; turn < 200000; turn++) {
                value = value * 31 + turn;
            }
            return value;
        }

        public void run() {
            while (goesOn()) {
                result = work(result);
            }
        }
    }

    static void runPhase(String name) throws Exception {
        try (var loader = new URLClassLoader(new URL[] {new File("phases/").toURI().toURL()})) {
            var phase = (Runnable) loader.loadClass("Phases$" + name).getConstructor().newInstance();
            Thread thread = new Thread(phase, name);
            thread.start();
            thread.join();
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(ProcessHandle.current().pid());
        runPhase("Early");
        for (int turn = 0; turn < 4; turn++) {
            System.gc();
            Thread.sleep(100);
        }
        runPhase("Late");
    }
}
