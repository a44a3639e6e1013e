package lance_spark_fts;

import java.util.Collections;
import java.util.concurrent.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import static lance_spark_fts.Catalyst.*;

/** A whole query that Python planned as it bound it. As a leaf, it gives the optimizer nothing to do. */
public class PlannedQuery extends LogicalPlan {
  final LogicalPlan bound, planned;

  PlannedQuery(LogicalPlan bound, LogicalPlan planned) {
    this.bound = bound;
    this.planned = planned;
  }

  /** Has Lance search while Spark plans the rest and announces the query. */
  void startEarly(Bridge bridge) {
    Table table = tableOf((LogicalPlan) planned.collectLeaves().apply(0));
    FutureTask answer = bridge.answerTo(table);
    table.started.set(answer);
    bridge.helper.execute(answer);
  }

  /** If it is cached, a larger query that contains it must find it. */
  public LogicalPlan doCanonicalize() { return (LogicalPlan) bound.canonicalized(); }

  public String nodeName() { return "PlannedQuery"; }
  public $Seq output() { return planned.output(); }
  public Statistics stats() { return planned.stats(); }
  public $Seq innerChildren() { return seq(Collections.singletonList(planned)); }
  public $Seq children() { return NONE; }
  public TreeNode withNewChildrenInternal($IndexedSeq children) { return this; }
  public LogicalPlan clone() { return this; }
  public int productArity() { return 0; }
  public Object productElement(int i) { throw new IndexOutOfBoundsException(); }
  public boolean canEqual(Object other) { return other == this; }
}
