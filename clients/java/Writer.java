import java.time.Duration;
import java.util.HashMap;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A producer. */
final class Writer extends Client {
    private volatile KafkaProducer<byte[], byte[]> producer;

    Writer(Order order) {
        super(order, 0);
    }

    @Override
    void open(Order order) {
        var all = new HashMap<>(settings);
        all.put("key.serializer", ByteArraySerializer.class);
        all.put("value.serializer", ByteArraySerializer.class);
        producer = new KafkaProducer<>(all);
        var inForce = new ProducerConfig(all).values();
        Reports.send("settings", id, "acks=" + inForce.get("acks"), "linger.ms=" + inForce.get("linger.ms"));
    }

    @Override
    void take(Order order) {
        if (order.verb.equals("send") || order.verb.equals("tombstone")) {
            whileOpen(() -> send(order));
        } else {
            super.take(order);
        }
    }

    private void send(Order order) {
        String value = order.text(0);
        boolean isTombstone = order.verb.equals("tombstone");
        byte[] key = order.bytes(3);
        byte[] payload = order.bytes(4);
        var record = new ProducerRecord<>(
            order.text(1), Integer.valueOf(order.text(2)), key.length == 0 ? null : key, isTombstone ? null : payload);
        if (isTombstone) {
            record.headers().add("highwater", payload);
        }
        try {
            producer.send(record, (stored, error) -> {
                if (error == null) {
                    Reports.send("sent", id, value, stored.hasOffset() ? stored.offset() : null, null);
                } else {
                    Reports.send("failed", id, value, error.getClass().getSimpleName());
                }
            });
        } catch (RuntimeException error) {
            Reports.send("fatal", id, "send threw " + Reports.describe(error));
        }
    }

    @Override
    void call(Order order) {
        switch (order.verb) {
            case "init": producer.initTransactions(); break;
            case "begin": producer.beginTransaction(); break;
            case "commit": producer.commitTransaction(); break;
            case "abort": producer.abortTransaction(); break;
            default:
                var member = (Member) Driver.CLIENTS.get(order.text(0));
                producer.sendOffsetsToTransaction(Member.offsets(order, 1), member.membership);
        }
    }

    @Override
    void interrupt() {
        if (producer != null) {
            discard();
        }
    }

    /** With no time to wait, it neither flushes nor aborts. */
    @Override
    void discard() {
        producer.close(Duration.ZERO);
    }
}
