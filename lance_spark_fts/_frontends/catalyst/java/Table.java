package lance_spark_fts;

import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.types.StructType;

/** A Lance table in a logical plan. Only Python understands the request. */
public class Table extends BaseRelation {
  // A leaf is bound to a version and searches, and then planned. Each step is a Catalyst rule.
  static final int LIVE = 0, BOUND = 1, PLANNED = 2;

  final $Session session;
  final StructType type;
  final int stage;
  final String request, label;
  final long size;
  final boolean onDriver;
  // An answer that is under way, for the next execution alone.
  final AtomicReference started = new AtomicReference();

  Table($Session session, StructType type, int stage, String request, String label, long size, boolean onDriver) {
    this.session = session;
    this.type = type;
    this.stage = stage;
    this.request = request;
    this.label = label;
    this.size = size;
    this.onDriver = onDriver;
  }

  public SQLContext sqlContext() { return session.sqlContext(); }
  public StructType schema() { return type; }
  public long sizeInBytes() { return size; }
  public String toString() { return label; }
  public int hashCode() { return request.hashCode(); }

  public boolean equals(Object other) {
    return other instanceof Table && ((Table) other).request.equals(request) && ((Table) other).type.equals(type);
  }
}
