package lance_spark_fts;

import java.util.Collections;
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
