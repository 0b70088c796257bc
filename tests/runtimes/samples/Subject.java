import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Does what its argument says, and prints a line once it is under way. Ends with its input. */
public class Subject {
    static final List<Object> kept = new ArrayList<>();
    static volatile Object garbage;

    static void hold() {
        for (int i = 0; i < 40000; i++) {
            garbage = new byte[2000];
            kept.add(new byte[2000]);
        }
    }

    /** A bounded cache fills the Java heap faster than the Inflaters leak, if they do. */
    static void serve(boolean leaksNative, int cacheEntries) throws Exception {
        ArrayDeque<byte[]> cache = new ArrayDeque<>();
        byte[] packed = new byte[1000];
        Deflater deflater = new Deflater();

        deflater.setInput(new byte[80000]);
        deflater.finish();
        deflater.deflate(packed);
        for (;; Thread.sleep(10)) {
            Inflater inflater = new Inflater();

            inflater.setInput(packed);
            inflater.inflate(new byte[39000]);
            if (leaksNative)
                kept.add(inflater);
            else
                inflater.end();
            for (int i = 0; i < 6; i++) {
                cache.add(new byte[16000]);
                if (cache.size() > cacheEntries)
                    cache.poll();
            }
        }
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("hold"))
            hold();
        if (args[0].equals("burst")) {
            hold();
            hold();
            kept.clear();
        }
        System.out.println("{}");
        if (args[0].equals("native-leak") || args[0].equals("cache"))
            serve(args[0].equals("native-leak"), Integer.parseInt(args[1]));
        for (; args[0].equals("buffers"); Thread.sleep(10))
            garbage = ByteBuffer.allocateDirect(100000);
        System.in.read();
    }
}
