import java.io.File;

/** Makes a file, and waits until the test has removed it. */
final class Gate {
    static void pass(String name) throws Exception {
        File file = new File(name);
        file.createNewFile();
        while (file.exists()) Thread.sleep(20);
    }
}
