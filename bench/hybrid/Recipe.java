import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.source.hybrid.HybridSource;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.fs.Path;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.csv.CsvRowDataSerializationSchema;
import org.apache.flink.formats.json.JsonParserRowDataDeserializationSchema;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/**
 * Flink's HybridSource from JSON files to Kafka, which starts 1 ms after the history's newest time,
 * into CSV files: COLUMNS HISTORY NEWEST_MILLIS SERVERS TOPIC OUT PARALLELISM. Prints its seconds.
 */
public class Recipe {
    public static void main(String[] args) throws Exception {
        FileSource<String> history = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(args[1])).build();
        KafkaSource<String> live = KafkaSource.<String>builder()
                .setStartingOffsets(OffsetsInitializer.timestamp(Long.parseLong(args[2]) + 1))
                .setBounded(OffsetsInitializer.latest())
                .setBootstrapServers(args[3])
                .setTopics(args[4])
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        Configuration config = new Configuration();
        config.setString("parallelism.default", args[6]);
        config.setString("pipeline.object-reuse", "true");
        config.setString("restart-strategy.type", "none");
        // A streaming job publishes its files only at a checkpoint.
        config.setString("execution.checkpointing.interval", "10 s");
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            config.setString(key, "127.0.0.1");
        }
        var env = StreamExecutionEnvironment.getExecutionEnvironment(config);
        env.fromSource(HybridSource.builder(history).addSource(live).build(), WatermarkStrategy.noWatermarks(), "hybrid", Types.STRING)
                .map(new JsonToCsv(args[0]))
                .sinkTo(FileSink.<byte[]>forRowFormat(new Path(args[5]), (row, out) -> {
                    out.write(row);
                    out.write('\n');
                }).build());
        System.out.println(env.execute().getNetRuntime() / 1e3);
        System.exit(0);
    }

    /** The parser and the writer that Flink SQL's json and csv formats use. */
    public static class JsonToCsv extends RichMapFunction<String, byte[]> {
        private final DeserializationSchema<RowData> json;
        private final SerializationSchema<RowData> csv;

        JsonToCsv(String columns) {
            RowType type = (RowType) LogicalTypeParser.parse("ROW<" + columns + ">", Recipe.class.getClassLoader());
            json = new JsonParserRowDataDeserializationSchema(type, InternalTypeInfo.of(type), false, false, TimestampFormat.SQL);
            csv = new CsvRowDataSerializationSchema.Builder(type).build();
        }

        @Override
        public void open(OpenContext context) throws Exception {
            json.open(null);
            csv.open(null);
        }

        @Override
        public byte[] map(String line) throws Exception {
            return csv.serialize(json.deserialize(line.getBytes(StandardCharsets.UTF_8)));
        }
    }
}
