import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;

/** One line from Highwater. Its fields are counted from the one after the id. */
final class Order {
    final String verb;
    final String id;
    private final String[] fields;

    Order(String line) {
        fields = line.split("\t", -1);
        verb = fields[0];
        id = fields[1];
    }

    byte[] bytes(int place) {
        String escaped = fields[place + 2].replace("+", "%2B");
        return URLDecoder.decode(escaped, StandardCharsets.ISO_8859_1).getBytes(StandardCharsets.ISO_8859_1);
    }

    String text(int place) {
        return new String(bytes(place), StandardCharsets.UTF_8);
    }

    List<String> list(int place) {
        return text(place).isEmpty() ? List.of() : List.of(text(place).split(","));
    }

    Map<TopicPartition, Long> positions(int place) {
        var positions = new HashMap<TopicPartition, Long>();
        for (String position : list(place)) {
            String[] parts = position.split(":");
            positions.put(new TopicPartition(parts[0], Integer.parseInt(parts[1])), Long.parseLong(parts[2]));
        }
        return positions;
    }

    Map<String, Object> settings(int from) {
        var settings = new HashMap<String, Object>();
        for (int place = from; place + 2 < fields.length; place++) {
            String[] pair = text(place).split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }
}
