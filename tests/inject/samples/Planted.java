import java.util.Scanner;

/** Loads the library that its argument names, at each line of input. */
public final class Planted {
    private Planted() {}

    public static void main(String[] arguments) {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            System.load(arguments[0]);
            System.out.println(0);
        }
    }
}
