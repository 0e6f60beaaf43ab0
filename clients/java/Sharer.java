import java.time.Duration;
import java.util.HashSet;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer in a share group. */
final class Sharer extends Client {
    private KafkaShareConsumer<byte[], byte[]> consumer;
    private ConsumerRecords<byte[], byte[]> inHand = ConsumerRecords.empty();

    Sharer(Order order) {
        super(order, 1);
        settings.put("share.acknowledgement.mode", "explicit");
    }

    @Override
    void open(Order order) {
        consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(order.list(0));
    }

    @Override
    void call(Order order) {
        switch (order.verb) {
            case "poll": poll(Duration.ofMillis(Long.parseLong(order.text(0)))); break;
            case "acknowledge": acknowledge(order); break;
            default: consumer.close();
        }
    }

    private void poll(Duration wait) {
        inHand = consumer.poll(wait);
        for (var record : inHand) {
            short delivery = record.deliveryCount().orElseThrow();
            Reports.send("shared", id, record.topic(), record.partition(), record.offset(), delivery, record.value());
        }
    }

    private void acknowledge(Order order) {
        var released = new HashSet<>(order.list(0));
        for (var record : inHand) {
            boolean isReleased = released.contains(record.topic() + ":" + record.partition() + ":" + record.offset());
            consumer.acknowledge(record, isReleased ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT);
        }
        var unanswered = new HashSet<>(inHand.partitions());
        for (var answer : consumer.commitSync().entrySet()) {
            if (answer.getValue().isPresent()) {
                throw answer.getValue().get();
            }
            unanswered.remove(answer.getKey().topicPartition());
        }
        if (!unanswered.isEmpty()) {
            throw new KafkaException("there is no answer for " + unanswered);
        }
    }

    @Override
    void interrupt() {}

    @Override
    void discard() {
        consumer.close(Duration.ZERO);
    }
}
