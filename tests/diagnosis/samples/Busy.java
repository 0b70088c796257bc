/** Makes garbage, and keeps the latest thousand blocks. It prints a line as it goes. */
public final class Busy {
    private Busy() { }

    public static void main(String[] arguments) throws InterruptedException {
        byte[][] recent = new byte[1000][];
        java.util.Random random = new java.util.Random();
        for (int i = 0; ; i++) {
            recent[i % recent.length] = new byte[random.nextInt(4000)];
            if (i % 1000 == 0) {
                Thread.sleep(30);
                System.out.println();
            }
        }
    }
}
