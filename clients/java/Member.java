import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer in a group. It polls only when it is asked to. */
final class Member extends Client implements ConsumerRebalanceListener {
    private static final Map<Object, Object> ASSIGNORS =
        Map.of("range", RangeAssignor.class.getName(), "cooperative-sticky", CooperativeStickyAssignor.class.getName());

    /** As of its latest poll. */
    volatile ConsumerGroupMetadata membership;
    private volatile KafkaConsumer<byte[], byte[]> consumer;
    private boolean hasLeft;

    Member(Order order) {
        super(order, 1);
    }

    @Override
    void open(Order order) {
        var all = new HashMap<>(settings);
        all.computeIfPresent("partition.assignment.strategy", (key, name) -> ASSIGNORS.getOrDefault(name, name));
        // Before 4.1, this is the only way to close without sending LeaveGroup.
        all.put("internal.leave.group.on.close", false);
        consumer = new KafkaConsumer<>(all, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(order.list(0), this);
    }

    @Override
    void call(Order order) {
        switch (order.verb) {
            case "poll":
                var records = consumer.poll(Duration.ofMillis(Long.parseLong(order.text(0))));
                membership = consumer.groupMetadata();
                Reader.report(id, records);
                break;
            case "commit-offsets":
                consumer.commitSync(offsets(order, 0));
                break;
            default:
                leave();
        }
    }

    private void leave() {
        if ("true".equalsIgnoreCase((String) settings.get("enable.auto.commit"))) {
            consumer.commitSync();
        }
        consumer.unsubscribe();
        hasLeft = true;
        consumer.close();
    }

    static Map<TopicPartition, OffsetAndMetadata> offsets(Order order, int place) {
        return order.positions(place).entrySet().stream()
            .collect(Collectors.toMap(Map.Entry::getKey, position -> new OffsetAndMetadata(position.getValue())));
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", partitions);
    }

    private void report(String change, Collection<TopicPartition> partitions) {
        var names = partitions.stream().map(each -> each.topic() + ":" + each.partition());
        Reports.send(change, id, names.collect(Collectors.joining(",")));
    }

    @Override
    void interrupt() {
        if (consumer != null) {
            consumer.wakeup();
        }
    }

    @Override
    @SuppressWarnings("deprecation") // Clients before 4.1 have no other way.
    void discard() {
        if (hasLeft) {
            return;
        }
        try {
            // It forgets its positions, which closing would otherwise commit.
            consumer.seekToBeginning(consumer.assignment());
        } finally {
            if (!closeButRemainInGroup()) {
                consumer.close(Duration.ZERO);
            }
        }
    }

    /** False for a client before 4.1. */
    private boolean closeButRemainInGroup() {
        try {
            Class<?> type = Class.forName("org.apache.kafka.clients.consumer.CloseOptions");
            Class<?> operation = Class.forName(type.getName() + "$GroupMembershipOperation");
            Object remain = operation.getField("REMAIN_IN_GROUP").get(null);
            Object options = type.getMethod("groupMembershipOperation", operation).invoke(null, remain);
            type.getMethod("withTimeout", Duration.class).invoke(options, Duration.ZERO);
            KafkaConsumer.class.getMethod("close", type).invoke(consumer, options);
            return true;
        } catch (ReflectiveOperationException absent) {
            return false;
        }
    }
}
