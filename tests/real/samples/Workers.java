import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** Native memory from several threads, a collection, and a child process. */
public class Workers {
    static long checksum(int number) {
        ByteBuffer direct = ByteBuffer.allocateDirect(1 << 16);
        Deflater deflater = new Deflater();
        deflater.setInput(Integer.toString(number).repeat(5000).getBytes());
        deflater.finish();
        deflater.deflate(direct);
        deflater.end();
        CRC32 crc = new CRC32();
        crc.update(direct.flip());
        return crc.getValue();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 200).parallel().mapToLong(Workers::checksum).sum());
        System.gc();
        System.exit(new ProcessBuilder("sh", "-c", "echo child; exit 5").inheritIO().start().waitFor());
    }
}
