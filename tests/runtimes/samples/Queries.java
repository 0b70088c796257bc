/** Runs queries in a Rust engine for so many seconds, while it makes garbage of its own. */
public class Queries {
    static volatile Object garbage;

    static native long execute(int rows);

    public static void main(String[] args) throws Exception {
        System.loadLibrary("engine");
        for (int i = 0; i < 100 * Integer.parseInt(args[0]); i++, Thread.sleep(10)) {
            execute(4096);
            garbage = new byte[100000];
        }
    }
}
