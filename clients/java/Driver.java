import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;

/** Carries out Highwater's orders on the Java client. docs/clients.md describes the lines. */
public final class Driver {
    static final Map<String, Client> CLIENTS = new ConcurrentHashMap<>();

    private Driver() {}

    public static void main(String[] arguments) throws IOException {
        Reports.start();
        RetryLog.listen();
        var about = new Properties();
        about.load(Driver.class.getResourceAsStream("/kafka/kafka-version.properties"));
        String version = about.getProperty("version").trim();
        Reports.send("hello", 1, "kafka-clients " + version, String.join(",", features(version)));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            var order = new Order(line);
            switch (order.verb) {
                case "producer": open(new Writer(order), order); break;
                case "consumer": open(new Reader(order), order); break;
                case "member": open(new Member(order), order); break;
                case "sharer": open(sharer(order), order); break;
                case "crash": CLIENTS.remove(order.id).crash(); break;
                default: CLIENTS.get(order.id).take(order);
            }
        }
        System.exit(0);
    }

    private static void open(Client client, Order order) {
        CLIENTS.put(order.id, client);
        client.start(order);
    }

    private static List<String> features(String version) {
        var features = new ArrayList<>(List.of("idempotence", "groups", "transactions"));
        // Earlier clients have only a preview of that protocol.
        if (!version.startsWith("3.")) {
            features.add("kip-848");
        }
        if (Driver.class.getResource("Sharer.class") != null) {
            features.add("share");
        }
        return features;
    }

    /** That class is compiled only against a client that has share groups. */
    private static Client sharer(Order order) {
        try {
            return (Client) Class.forName("Sharer").getDeclaredConstructor(Order.class).newInstance(order);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }
}
