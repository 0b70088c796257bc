import java.util.TreeMap;
import java.util.regex.Pattern;

public class Requests {
    public static void main(String[] args) {
        Pattern slash = Pattern.compile("/");
        TreeMap<Integer, String> recent = new TreeMap<>();
        for (int id = 0; id < Integer.parseInt(args[0]); id++) {
            recent.put(id, String.join(",", slash.split("/items/" + id)).toUpperCase());
            if (recent.size() > 100) recent.pollFirstEntry();
        }
    }
}
