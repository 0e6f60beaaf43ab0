import java.time.Duration;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer that is assigned its partitions, and polls without being asked. */
final class Reader extends Client {
    private static final Duration POLL = Duration.ofMillis(250);

    private KafkaConsumer<byte[], byte[]> consumer;

    Reader(Order order) {
        super(order, 1);
    }

    @Override
    void open(Order order) {
        consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        var starts = order.positions(0);
        consumer.assign(starts.keySet());
        consumer.seekToBeginning(starts.keySet());
        starts.entrySet().stream().filter(start -> start.getValue() >= 0)
            .forEach(start -> consumer.seek(start.getKey(), start.getValue()));
        while (!hasCrashed) {
            try {
                report(id, consumer.poll(POLL));
            } catch (RuntimeException error) {
                Reports.send("trouble", id, Reports.describe(error));
                backOff();
            }
        }
    }

    static void report(String id, ConsumerRecords<byte[], byte[]> records) {
        for (var record : records) {
            var header = record.headers().lastHeader("highwater");
            byte[] payload = record.value() == null && header != null ? header.value() : record.value();
            Integer epoch = record.leaderEpoch().orElse(null);
            Reports.send("record", id, record.topic(), record.partition(), record.offset(), epoch, null, payload);
        }
    }

    @Override
    void call(Order order) {
        throw new IllegalArgumentException("a consumer takes no calls");
    }

    @Override
    void interrupt() {}

    @Override
    @SuppressWarnings("deprecation") // Clients before 4.1 have no other way.
    void discard() {
        consumer.close(Duration.ZERO);
    }
}
