import java.io.BufferedOutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's own client, for what isn't timed: SERVERS (create|delete|load|dump) TOPIC [PARTITIONS|FILE] */
public class Topics {
    public static void main(String[] args) throws Exception {
        String servers = args[0], topic = args[2];
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", servers))) {
            switch (args[1]) {
                case "create" -> admin.createTopics(List.of(new NewTopic(topic, Integer.parseInt(args[3]), (short) 1))).all().get();
                case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
                case "load" -> load(servers, topic, Path.of(args[3]));
                case "dump" -> dump(servers, topic, Path.of(args[3]));
                default -> throw new IllegalArgumentException(args[1]);
            }
        }
    }

    static void load(String servers, String topic, Path file) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", servers, "batch.size", 262144, "linger.ms", 20);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
                var lines = Files.newBufferedReader(file)) {
            int partitions = producer.partitionsFor(topic).size(), count = 0;
            for (String line; (line = lines.readLine()) != null; count++) {
                producer.send(new ProducerRecord<>(topic, count % partitions, null, line.getBytes(StandardCharsets.UTF_8)));
            }
        }
    }

    static void dump(String servers, String topic, Path file) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", servers, "isolation.level", "read_committed", "max.poll.records", 10000);
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                var out = new BufferedOutputStream(Files.newOutputStream(file), 1 << 20)) {
            var partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    out.write(record.value());
                    out.write('\n');
                }
            }
        }
    }
}
