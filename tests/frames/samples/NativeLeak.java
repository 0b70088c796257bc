/** Leaks native memory from one method, and then waits for the end of its input. */
public class NativeLeak {
    static void openBuffer(sun.misc.Unsafe unsafe) {
        unsafe.allocateMemory(20000);
    }

    public static void main(String[] args) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        for (int i = 0; i < 2000; i++)
            openBuffer((sun.misc.Unsafe) field.get(null));
        System.out.println(ProcessHandle.current().pid());
        System.in.read();
    }
}
