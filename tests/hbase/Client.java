import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Map;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * HBase's own client. It reads one command a line, and ends each answer with an empty line.
 *
 * <pre>
 * create TABLE FAMILY...
 * dump TABLE             a line for each row: key family:qualifier=value ...
 * versions TABLE         the same, with each cell's timestamp in place of its value
 * sample TABLE           writes a row of every type to the family f
 * </pre>
 */
public class Client {
    public static void main(String[] arguments) throws Exception {
        var commands = new BufferedReader(new InputStreamReader(System.in));
        try (var connection = ConnectionFactory.createConnection(HBaseConfiguration.create())) {
            for (String line; (line = commands.readLine()) != null; System.out.println()) {
                var words = line.split(" ");
                var name = TableName.valueOf(words[1]);
                switch (words[0]) {
                    case "create" -> {
                        var table = TableDescriptorBuilder.newBuilder(name);
                        for (int at = 2; at < words.length; at++) {
                            table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(words[at]));
                        }
                        connection.getAdmin().createTable(table.build());
                    }
                    case "dump" -> dump(connection.getTable(name), false);
                    case "versions" -> dump(connection.getTable(name), true);
                    case "sample" -> connection.getTable(name).put(sample());
                    default -> throw new IllegalArgumentException(line);
                }
            }
        }
    }

    static void dump(Table table, boolean versions) throws Exception {
        try (var rows = table.getScanner(new Scan())) {
            for (var row : rows) {
                var line = new StringBuilder(Bytes.toStringBinary(row.getRow()));
                for (var cell : row.rawCells()) {
                    line.append(' ').append(Bytes.toString(CellUtil.cloneFamily(cell)));
                    line.append(':').append(Bytes.toString(CellUtil.cloneQualifier(cell))).append('=');
                    line.append(versions ? cell.getTimestamp() : Bytes.toStringBinary(CellUtil.cloneValue(cell)));
                }
                System.out.println(line);
            }
        }
    }

    static Put sample() {
        long moment = Instant.parse("1969-12-31T23:59:58.123Z").toEpochMilli();
        var cells = Map.ofEntries(
                Map.entry("flag", Bytes.toBytes(true)),
                Map.entry("tiny", new byte[] {-128}),
                Map.entry("small", Bytes.toBytes((short) -300)),
                Map.entry("whole", Bytes.toBytes(70000)),
                Map.entry("big", Bytes.toBytes(Long.MIN_VALUE)),
                Map.entry("single", Bytes.toBytes(1.5f)),
                Map.entry("wide", Bytes.toBytes(-0.1)),
                Map.entry("price", Bytes.toBytes(new BigDecimal("1.50"))),
                Map.entry("debt", Bytes.toBytes(new BigDecimal("-" + "9".repeat(38)))),
                Map.entry("words", Bytes.toBytes("\u4f60\u597d")),
                Map.entry("raw", new byte[] {0, -1}),
                Map.entry("born", Bytes.toBytes((int) LocalDate.parse("2026-03-14").toEpochDay())),
                Map.entry("clock", Bytes.toBytes(3_723_000)),
                Map.entry("wall", Bytes.toBytes(moment)),
                Map.entry("instant", Bytes.toBytes(moment)),
                Map.entry("term", Bytes.toBytes(14)),
                Map.entry("lapse", Bytes.toBytes(90_000L)),
                Map.entry("no_text", Bytes.toBytes("null")),
                Map.entry("no_number", new byte[0]));
        var put = new Put(Bytes.toBytes(-2L));
        cells.forEach((name, value) -> put.addColumn(Bytes.toBytes("f"), Bytes.toBytes(name), value));
        return put;
    }
}
