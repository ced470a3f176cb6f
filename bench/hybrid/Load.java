import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Makes a topic of user_log lines: SERVERS TOPIC PARTITIONS FILE. Each record's timestamp is its
 * event time, which is the best case for a start by timestamp.
 */
public class Load {
    public static void main(String[] args) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", args[0], "linger.ms", 20);
        int partitions = Integer.parseInt(args[2]), count = 0;
        try (Admin admin = Admin.create(config)) {
            NewTopic topic = new NewTopic(args[1], partitions, (short) 1);
            admin.createTopics(List.of(topic.configs(Map.of("retention.ms", "-1")))).all().get();
        }
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
                var lines = Files.newBufferedReader(Path.of(args[3]))) {
            for (String line; (line = lines.readLine()) != null; count++) {
                String ts = line.substring(line.indexOf("\"ts\":\"") + 6, line.lastIndexOf('"'));
                long millis = Instant.parse(ts.replace(' ', 'T') + "Z").toEpochMilli();
                producer.send(new ProducerRecord<>(args[1], count % partitions, millis, null, line));
            }
        }
    }
}
