/** Work for the guest, with as few classes as can be: each that the JVM loads costs time there. */
public final class Small {
    static final byte[] BYTES = new byte[1 << 16];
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
        return light(heavy(value, 900), 300);
    }

    /** Most of its time goes to making and leaving frames. */
    static int calls(int n) {
        return n < 2 ? n : calls(n - 1) + calls(n - 2);
    }

    /** The test keeps this one from being compiled. */
    static int interpreted(int n) {
        return n < 2 ? n : interpreted(n - 1) + interpreted(n - 2);
    }

    static void copies() {
        System.arraycopy(BYTES, 4096, BYTES, 0, 4096 + (result & 1));
    }

    public static void main(String[] arguments) throws Exception {
        for (int turn = 0; turn < 30000; turn++) result = both(turn);
        result = calls(32);
        result = interpreted(27);
        for (int turn = 0; turn < 100000; turn++) copies();
        new java.io.File(arguments[0]).createNewFile();
        Thread.sleep(600000);
    }
}
