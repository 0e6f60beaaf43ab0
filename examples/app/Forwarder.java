import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The parts of a service that turns each order into an invoice. CommitsFirst and CommitsLast put them together. */
final class Forwarder {
    private static final String SERVERS = System.getenv("KAFKA_BOOTSTRAP_SERVERS");

    private final KafkaConsumer<String, String> consumer = new KafkaConsumer<>(
        Map.of(
            "bootstrap.servers", SERVERS,
            "group.id", "invoicing",
            "enable.auto.commit", "false",
            "auto.offset.reset", "earliest",
            // A killed process keeps its partitions for this long.
            "session.timeout.ms", "6000",
            "heartbeat.interval.ms", "1000",
            "request.timeout.ms", "5000"),
        new StringDeserializer(),
        new StringDeserializer());
    private final KafkaProducer<String, String> producer = new KafkaProducer<>(
        Map.of("bootstrap.servers", SERVERS, "request.timeout.ms", "5000"), new StringSerializer(), new StringSerializer());

    Forwarder() {
        consumer.subscribe(List.of("orders"));
    }

    ConsumerRecords<String, String> poll() {
        return consumer.poll(Duration.ofMillis(200));
    }

    /** Returns once every invoice is acknowledged. A failure ends the process, which is then started again. */
    void process(ConsumerRecords<String, String> orders) throws Exception {
        var invoices = new ArrayList<Future<?>>();
        for (var order : orders) {
            // This stands for the work, such as a look-up in a database.
            Thread.sleep(2);
            invoices.add(producer.send(new ProducerRecord<>("invoices", order.key(), order.value())));
        }
        for (var invoice : invoices) {
            invoice.get();
        }
    }

    void commit() {
        consumer.commitSync();
    }
}
