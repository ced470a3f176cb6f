import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.util.Bytes;

/** Load TABLE FILE: writes user_log lines with HBase's BufferedMutator, and prints the seconds. */
public class Load {
    static final byte[] FAMILY = Bytes.toBytes("f");
    static final byte[][] NAMES =
            Bytes.toByteArrays(new String[] {"user_id", "item_id", "category_id", "behavior", "ts"});

    public static void main(String[] arguments) throws Exception {
        try (var connection = ConnectionFactory.createConnection(HBaseConfiguration.create());
                var mutator = connection.getBufferedMutator(TableName.valueOf(arguments[0]));
                var lines = Files.newBufferedReader(Path.of(arguments[1]))) {
            long start = System.nanoTime();
            for (String line; (line = lines.readLine()) != null; ) {
                var parts = line.split("\"");
                var put = new Put(Bytes.toBytes(parts[3] + "-" + parts[7] + "-" + parts[11]));
                for (int column = 0; column < 4; column++) {
                    put.addColumn(FAMILY, NAMES[column], Bytes.toBytes(parts[3 + 4 * column]));
                }
                var time = LocalDateTime.parse(parts[19].replace(' ', 'T')).toInstant(ZoneOffset.UTC);
                mutator.mutate(put.addColumn(FAMILY, NAMES[4], Bytes.toBytes(time.toEpochMilli())));
            }
            mutator.flush();
            System.out.println((System.nanoTime() - start) / 1e9);
        }
    }
}
