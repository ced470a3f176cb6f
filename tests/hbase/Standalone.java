import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.master.HMaster;
import org.apache.hadoop.hbase.thrift2.ThriftServer;

/** ZooKeeper, HBase and, once that answers, its Thrift2 gateway. One JVM starts sooner than two. */
void main() throws Exception {
    String[] start = {"start"};
    new Thread(() -> HMaster.main(start)).start();
    while (!answers()) Thread.sleep(200);
    ThriftServer.main(start);
}

boolean answers() {
    try (var connection = ConnectionFactory.createConnection(HBaseConfiguration.create())) {
        connection.getAdmin().listNamespaceDescriptors();
        return true;
    } catch (Exception _) {
        return false;
    }
}
