// The JVM's half of the planning hook, compiled at run time by the Janino that Spark ships (so: no generics, no
// lambdas). It holds no search logic. It keeps unrelated plans from reaching Python, describes the others as JSON,
// applies the edits that come back, and turns Python's answers into rows.
//
// bridge.py fills in $Seq, $IndexedSeq, $Session and $Dataset, whose packages differ between Spark versions.

import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Parameter;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.FunctionRegistry;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.optimizer.ConvertToLocalRelation$;
import org.apache.spark.sql.catalyst.optimizer.InlineCTE;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.execution.CommandExecutionMode;
import org.apache.spark.sql.execution.LocalTableScanExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.SparkStrategy;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.internal.SessionState;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.types.*;
import org.apache.spark.sql.util.ArrowUtils;
import org.apache.spark.sql.vectorized.ArrowColumnVector;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.unsafe.types.UTF8String;
import scala.Option;
import scala.Tuple2;
import scala.runtime.AbstractFunction1;

public class Bridge {
  static final ObjectMapper JSON = new ObjectMapper();
  // A leaf is bound to a version and searches, and then planned. Each step is a Catalyst rule.
  static final int LIVE = 0, BOUND = 1, PLANNED = 2;

  Function python;
  String format;
  String settingPrefix;
  List functions;
  final Map offered = new ConcurrentHashMap(), projections = new ConcurrentHashMap(), extended = new WeakHashMap();

  public void start(Function python, String format, String settingPrefix, String functions) {
    this.python = python;
    this.format = format;
    this.settingPrefix = settingPrefix;
    this.functions = Arrays.asList(functions.split(","));
  }

  // ---- Installing ----

  /** Adds our rules to a session that may be in use, and to those that are later made from it. */
  public void install($Session session) throws Exception {
    SessionState state = session.sessionState();
    Field field = state.getClass().getDeclaredField("planNormalizationRules");
    field.setAccessible(true);
    List rules = list(field.get(state));
    for (Object rule : rules) if (rule instanceof Step) return;
    rules.add(new Step(this, session, BOUND));
    field.set(state, seq(rules));

    SparkSessionExtensions extensions = session.extensions();
    if (extended.put(extensions, Boolean.TRUE) != null) return;
    extensions.injectPlanNormalizationRule(new Builder(this, BOUND));
    extensions.injectPreCBORule(new Builder(this, PLANNED));
    extensions.injectPlannerStrategy(new Builder(this, -1));
  }

  /** Lets `newSession()` have the functions too. */
  public void shareFunctions($Session session) {
    FunctionRegistry registry = session.sessionState().functionRegistry();
    for (Object each : list(registry.listFunction())) {
      FunctionIdentifier name = (FunctionIdentifier) each;
      if (!functions.contains(name.funcName())) continue;
      Object info = registry.lookupFunction(name).get(), builder = registry.lookupFunctionBuilder(name).get();
      session.extensions().injectFunction(new scala.Tuple3(new FunctionIdentifier(name.funcName()), info, builder));
    }
  }

  /** Spark cannot remove a rule, so ours then match nothing. */
  public void disable() {
    python = null;
  }

  /** A DataFrame of one table, or of a SELECT from it, which is analyzed once where a chain is at each step. */
  public Object frame(
      $Session session, String schema, String request, String label, boolean planned, boolean onDriver, String select)
      throws Exception {
    StructType type = (StructType) DataType.fromJson(schema);
    List output = new ArrayList();
    for (StructField field : type.fields()) output.add(attribute(field.name(), field.dataType()));
    long size = session.sessionState().conf().defaultSizeInBytes();
    Table table = new Table(session, type, planned ? PLANNED : LIVE, request, label, size, onDriver);
    LogicalPlan plan = (LogicalPlan) create(LogicalRelation.class, new Object[] {table, seq(output)});
    if (!select.isEmpty()) plan = withLeaf(session.sessionState().sqlParser().parsePlan(select), plan);
    return $Dataset.ofRows(session, plan);
  }

  static LogicalPlan withLeaf(LogicalPlan plan, LogicalPlan leaf) {
    return plan.children().isEmpty() ? leaf : withChild(plan, withLeaf(onlyChild(plan), leaf));
  }

  public String describeSession($Session session) throws Exception {
    return JSON.writeValueAsString(settings(session));
  }

  /** Empty unless the DataFrame is nothing but one of our tables. */
  public String describeTable($Session session, org.apache.spark.sql.Dataset frame) throws Exception {
    LogicalPlan plan = frame.queryExecution().analyzed();
    while (plan instanceof SubqueryAlias || plan instanceof View) plan = onlyChild(plan);
    return JSON.writeValueAsString(describeLeaf(session, plan));
  }

  /** Holds a plan that Python is about to name in an answer. */
  public void offer(String key, LogicalPlan plan) {
    offered.put(key, plan);
  }

  public static class Builder extends AbstractFunction1 {
    final Bridge bridge;
    final int stage;

    Builder(Bridge bridge, int stage) {
      this.bridge = bridge;
      this.stage = stage;
    }

    public Object apply(Object session) {
      if (stage < 0) return new Strategy(bridge, ($Session) session);
      return new Step(bridge, ($Session) session, stage);
    }
  }

  /** A Lance table in a logical plan. Only Python understands the request. */
  public static class Table extends BaseRelation {
    final $Session session;
    final StructType type;
    final int stage;
    final String request, label;
    final long size;
    final boolean onDriver;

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

  // ---- Planning ----

  public static class Step extends Rule {
    final Bridge bridge;
    final $Session session;
    final int stage;

    Step(Bridge bridge, $Session session, int stage) {
      this.bridge = bridge;
      this.session = session;
      this.stage = stage;
    }

    public TreeNode apply(TreeNode node) {
      LogicalPlan plan = (LogicalPlan) node;
      Exchange exchange = new Exchange(bridge, session, stage);
      if (bridge.python == null || !exchange.mark(plan)) return plan;
      if (exchange.sawCall && plan.containsPattern(TreePattern.CTE())) {
        plan = (LogicalPlan) ((Rule) create(InlineCTE.class, new Object[0])).apply(plan);
        exchange.mark(plan);
      }
      try {
        return exchange.rewrite(plan);
      } catch (Exception error) {
        throw unchecked(error);
      }
    }
  }

  /** One round trip. Nodes are numbered in post-order, and refer to each other by number. */
  static class Exchange {
    final Bridge bridge;
    final $Session session;
    final int stage;
    final Map marked = new IdentityHashMap(), attributes = new IdentityHashMap(), created = new HashMap();
    final List nodes = new ArrayList(), descriptions = new ArrayList();
    Object[] rebuilt;
    boolean sawCall;

    Exchange(Bridge bridge, $Session session, int stage) {
      this.bridge = bridge;
      this.session = session;
      this.stage = stage;
    }

    /** Marks the plans that have one of our tables or functions in them. */
    boolean mark(LogicalPlan plan) {
      Table table = tableOf(plan);
      boolean ours = table != null ? table.stage < stage : bridge.isOurDataSource(plan);
      for (Object child : list(plan.children())) ours |= mark((LogicalPlan) child);
      if (plan.containsPattern(TreePattern.PLAN_EXPRESSION()) || plan.containsPattern(TreePattern.PYTHON_UDF())) {
        LinkedList pending = new LinkedList(list(plan.expressions()));
        while (!pending.isEmpty()) {
          Expression each = (Expression) pending.removeLast();
          if (isCall(each)) ours = sawCall = true;
          if (each instanceof SubqueryExpression) ours |= mark((LogicalPlan) ((SubqueryExpression) each).plan());
          pending.addAll(list(each.children()));
        }
      }
      if (ours) marked.put(plan, plan);
      return ours;
    }

    boolean isCall(Expression each) {
      return stage == BOUND && each instanceof PythonUDF && bridge.functions.contains(((PythonUDF) each).name());
    }

    LogicalPlan rewrite(LogicalPlan plan) throws Exception {
      describePlan(plan);
      Map question = bridge.settings(session);
      question.put("step", stage == BOUND ? "bind" : "plan");
      question.put("nodes", descriptions);
      Map edits = (Map) ((Map) bridge.ask(question)).get("edits");
      rebuilt = new Object[nodes.size()];
      for (int i = 0; i < rebuilt.length; i++) {
        rebuilt[i] = withRebuiltParts(i);
        for (Object edit : (List) edits.getOrDefault(String.valueOf(i), Collections.EMPTY_LIST)) rebuilt[i] = build(edit);
      }
      return (LogicalPlan) rebuilt[rebuilt.length - 1];
    }

    Integer add(TreeNode node, Map description) {
      if (!description.containsKey("kind")) description.put("kind", node.nodeName());
      nodes.add(node);
      descriptions.add(description);
      return Integer.valueOf(nodes.size() - 1);
    }

    Integer describePlan(LogicalPlan plan) throws Exception {
      Map description = new HashMap(), seen = new IdentityHashMap();
      if (!marked.containsKey(plan) && !(plan instanceof CTERelationRef)) {
        description.put("kind", "Unrelated");
      } else if (tableOf(plan) != null || bridge.isOurDataSource(plan)) {
        description = bridge.describeLeaf(session, plan);
        description.put("kind", "LanceTable");
      } else {
        List children = new ArrayList();
        for (Object child : list(plan.children())) children.add(describePlan((LogicalPlan) child));
        description.put("expressions", describe(plan.expressions(), seen));
        String[] names = parameterNames(plan);
        for (int i = 0; i < names.length; i++) {
          Object value = describe(plan.productElement(i), seen);
          if (value != null && !description.containsKey(names[i])) description.put(names[i], value);
        }
        description.put("children", children);
      }
      description.put("output", describe(plan.output(), seen));
      return add(plan, description);
    }

    /** Expressions, flags and the names of case objects. Other values, which may be secret, are left out. */
    Object describe(Object value, Map seen) throws Exception {
      if (value instanceof Expression) return describeExpression((Expression) value, seen);
      if (value instanceof Boolean) return value;
      if (value instanceof scala.collection.Seq) {
        List items = new ArrayList();
        for (Object item : list(value)) items.add(describe(item, seen));
        return items;
      }
      return value instanceof scala.Product && ((scala.Product) value).productArity() == 0 ? value.toString() : null;
    }

    Integer describeExpression(Expression each, Map seen) throws Exception {
      Map known = each instanceof Attribute ? attributes : seen;
      if (known.containsKey(each)) return (Integer) known.get(each);
      Map description = new HashMap();
      List children = list(each.children());
      if (isCall(each)) {
        description.put("kind", "Call");
        description.put("name", ((PythonUDF) each).name());
        for (int i = 0; i < children.size(); i++) children.set(i, folded((Expression) children.get(i)));
      } else if (each instanceof Attribute || each instanceof Alias) {
        description.put("name", ((NamedExpression) each).name());
        description.put("id", String.valueOf(((NamedExpression) each).exprId().id()));
        description.put("qualifier", list(((NamedExpression) each).qualifier()));
      } else if (each instanceof Literal) {
        description.put("value", literalText(((Literal) each).value()));
      } else if (each instanceof GetStructField) {
        GetStructField field = (GetStructField) each;
        description.put("name", field.childSchema().fields()[field.ordinal()].name());
      } else if (each instanceof OuterReference) {
        description.put("e", describe(((OuterReference) each).e(), seen));
      } else if (each instanceof InSet) {
        List values = new ArrayList();
        for (Object value : list(((InSet) each).hset())) values.add(literalText(value));
        description.put("values", values);
      } else if (each instanceof SubqueryExpression) {
        description.put("plan", describePlan((LogicalPlan) ((SubqueryExpression) each).plan()));
        description.put("outerAttrs", describe(each.productElement(1), seen));
      } else if (each instanceof SortOrder) {
        description.put("direction", ((SortOrder) each).direction().toString());
        description.put("nullOrdering", ((SortOrder) each).nullOrdering().toString());
      } else if (each instanceof org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression) {
        description.put("isDistinct", each.productElement(2));
      }
      if (each instanceof Attribute || each instanceof Literal || each instanceof Cast || each instanceof GetStructField) {
        description.put("type", each.dataType().catalogString());
      }
      List numbers = new ArrayList();
      for (Object child : children) numbers.add(describeExpression((Expression) child, seen));
      if (!numbers.isEmpty()) description.put("children", numbers);
      Integer number = add(each, description);
      known.put(each, number);
      return number;
    }

    /** A constant argument as a literal. Some, such as nvl(...), fold only in the optimizer. */
    Expression folded(Expression argument) {
      if (argument instanceof Literal || !argument.references().isEmpty() || !argument.deterministic()) return argument;
      if (argument.containsPattern(TreePattern.PLAN_EXPRESSION())) return argument;
      if (argument.containsPattern(TreePattern.OUTER_REFERENCE())) return argument;
      if (argument.containsPattern(TreePattern.PYTHON_UDF())) return argument;
      Attribute result = attribute("constant", argument.dataType());
      LogicalPlan select = new Project(seq(Collections.singletonList(alias(argument, result))), new OneRowRelation());
      LogicalPlan optimized = (LogicalPlan) session.sessionState().optimizer().execute(select);
      Expression value = optimized instanceof Project ? ((Alias) list(optimized.expressions()).get(0)).child() : null;
      return value instanceof Literal ? value : argument;
    }

    Object withRebuiltParts(int number) {
      Map description = (Map) descriptions.get(number);
      TreeNode node = (TreeNode) nodes.get(number);
      final Map changed = new IdentityHashMap();
      List children = rebuiltParts(description.get("children"), changed);
      if (!changed.isEmpty()) node = node.withNewChildren(seq(children));
      Integer plan = node instanceof SubqueryExpression ? (Integer) description.get("plan") : null;
      if (plan != null && rebuilt[plan.intValue()] != nodes.get(plan.intValue())) {
        node = (TreeNode) ((SubqueryExpression) node).withNewPlan((LogicalPlan) rebuilt[plan.intValue()]);
      }
      changed.clear();
      rebuiltParts(description.get("expressions"), changed);
      if (changed.isEmpty()) return node;
      return ((LogicalPlan) node).mapExpressions(new AbstractFunction1() {
        public Object apply(Object each) { return changed.containsKey(each) ? changed.get(each) : each; }
      });
    }

    List rebuiltParts(Object numbers, Map changed) {
      List parts = new ArrayList();
      for (Object each : numbers == null ? Collections.EMPTY_LIST : (List) numbers) {
        int number = ((Integer) each).intValue();
        parts.add(rebuilt[number]);
        if (rebuilt[number] != nodes.get(number)) changed.put(nodes.get(number), rebuilt[number]);
      }
      return parts;
    }

    /** Builds what an edit describes. edits.py writes them. */
    Object build(Object edit) {
      if (edit instanceof Integer) return rebuilt[((Integer) edit).intValue()];
      if (edit instanceof List) {
        List items = new ArrayList();
        for (Object item : (List) edit) items.add(build(item));
        return seq(items);
      }
      Map spec = (Map) edit;
      String make = (String) spec.get("make");
      if (make.equals("attribute")) {
        String key = (String) spec.get("key");
        DataType type = DataType.fromJson("\"" + spec.get("type") + "\"");
        if (!created.containsKey(key)) created.put(key, attribute((String) spec.get("name"), type));
        return created.get(key);
      }
      if (make.equals("table")) return buildTable(spec);
      if (make.equals("copy")) return copy((TreeNode) build(spec.get("of")), (Map) spec.get("fields"));
      if (make.equals("zero")) return new Literal(Float.valueOf(0), DataTypes.FloatType);
      List parts = list(build(spec.get("of")));
      Object first = parts.get(0), last = parts.get(parts.size() - 1);
      if (make.equals("project")) return new Project(($Seq) first, (LogicalPlan) last);
      if (make.equals("alias")) return alias((Expression) first, (Attribute) last);
      if (make.equals("coalesce")) return new Coalesce(seq(parts));
      if (make.equals("outer")) return new OuterReference((NamedExpression) first);
      if (make.equals("ascending")) {
        return new SortOrder((Expression) first, Ascending$.MODULE$, NullsFirst$.MODULE$, seq(new ArrayList()));
      }
      if (make.equals("and")) {
        for (Object part : parts.subList(1, parts.size())) first = new And((Expression) first, (Expression) part);
        return first;
      }
      throw new IllegalStateException("Unknown edit " + make);
    }

    Object copy(TreeNode node, Map fields) {
      String[] names = parameterNames(node);
      Object[] arguments = new Object[names.length];
      for (int i = 0; i < names.length; i++) {
        arguments[i] = fields.containsKey(names[i]) ? build(fields.get(names[i])) : node.productElement(i);
      }
      return node.makeCopy(arguments);
    }

    Object buildTable(Map spec) {
      Object output = build(spec.get("output"));
      StructType type = new StructType();
      for (Object each : list(output)) type = type.add(((Attribute) each).name(), ((Attribute) each).dataType());
      String request = (String) spec.get("request"), label = (String) spec.get("label");
      long size = ((Number) spec.get("size")).longValue();
      Table table = new Table(session, type, stage, request, label, size, Boolean.TRUE.equals(spec.get("onDriver")));
      return create(LogicalRelation.class, new Object[] {table, output});
    }
  }

  // ---- Running ----

  /** A scan that the driver may answer takes the simple operators above it along, so that none starts a job. */
  public static class Strategy extends SparkStrategy {
    final Bridge bridge;
    final $Session session;

    Strategy(Bridge bridge, $Session session) {
      this.bridge = bridge;
      this.session = session;
    }

    public $Seq apply(LogicalPlan plan) {
      LogicalPlan top = plan instanceof ReturnAnswer ? ((ReturnAnswer) plan).child() : plan, leaf = top;
      while (isSimple(leaf)) leaf = onlyChild(leaf);
      Table table = tableOf(leaf);
      List plans = new ArrayList();
      if (table != null && (leaf == top || table.onDriver && isEvaluable(top))) {
        plans.add(new LanceScan(top.output(), new Job(bridge, session, top, table)));
      }
      return seq(plans);
    }

    static boolean isSimple(LogicalPlan plan) {
      return plan instanceof Project || plan instanceof Filter || plan instanceof Sort && ((Sort) plan).global()
          || plan instanceof GlobalLimit || plan instanceof LocalLimit || plan instanceof Offset;
    }

    static boolean isEvaluable(LogicalPlan plan) {
      return plan.deterministic() && !plan.containsPattern(TreePattern.PLAN_EXPRESSION());
    }
  }

  public static class Job {
    final Bridge bridge;
    final $Session session;
    final LogicalPlan plan;
    final Table table;

    Job(Bridge bridge, $Session session, LogicalPlan plan, Table table) {
      this.bridge = bridge;
      this.session = session;
      this.plan = plan;
      this.table = table;
    }

    public String toString() { return table.label; }
    public int hashCode() { return table.hashCode(); }
    public boolean equals(Object other) { return other instanceof Job && ((Job) other).plan.sameResult(plan); }

    /** Python answers with the rows, or with a plan that reads them in tasks. */
    LogicalPlan run() {
      Map question = new HashMap();
      question.put("step", "run");
      question.put("request", table.request);
      try {
        return over(plan, bridge.ask(question));
      } catch (Exception error) {
        throw unchecked(error);
      }
    }

    SparkPlan physical(LogicalPlan answered) {
      if (answered instanceof LocalRelation) {
        return (SparkPlan) create(LocalTableScanExec.class, new Object[] {plan.output(), ((LocalRelation) answered).data()});
      }
      return session.sessionState().executePlan(answered, CommandExecutionMode.ALL()).executedPlan();
    }

    LogicalPlan over(LogicalPlan node, Object answer) throws Exception {
      if (tableOf(node) != null) return answer instanceof byte[] ? local(node, decode((byte[]) answer)) : tasks(node, answer);
      LogicalPlan child = over(onlyChild(node), answer);
      if (!(child instanceof LocalRelation) || node instanceof Project || node instanceof Filter) {
        LogicalPlan above = withChild(node, child);
        return child instanceof LocalRelation ? (LogicalPlan) ((Rule) ConvertToLocalRelation$.MODULE$).apply(above) : above;
      }
      List rows = list(((LocalRelation) child).data());
      if (node instanceof Sort) {
        Collections.sort(rows, (Comparator) new InterpretedOrdering(((Sort) node).order(), child.output()));
        return local(node, rows);
      }
      Object count = ((Expression) list(node.expressions()).get(0)).eval(null);
      int cut = Math.min(rows.size(), ((Integer) count).intValue());
      return local(node, node instanceof Offset ? rows.subList(cut, rows.size()) : rows.subList(0, cut));
    }

    static LogicalPlan local(LogicalPlan like, List rows) {
      return (LogicalPlan) create(LocalRelation.class, new Object[] {like.output(), seq(rows)});
    }

    LogicalPlan tasks(LogicalPlan leaf, Object answer) {
      LogicalPlan scan = (LogicalPlan) bridge.offered.remove((String) ((Map) answer).get("plan"));
      List from = list(scan.output()), to = list(leaf.output()), renamed = new ArrayList();
      for (int i = 0; i < to.size(); i++) renamed.add(alias((Expression) from.get(i), (Attribute) to.get(i)));
      return new Project(seq(renamed), scan);
    }

    List decode(byte[] stream) throws Exception {
      List rows = new ArrayList();
      // Making a projection takes longer than converting a few rows. One is taken out while a thread uses it.
      UnsafeProjection toRow = (UnsafeProjection) bridge.projections.remove(table.type);
      if (toRow == null) toRow = UnsafeProjection.create(table.type);
      ArrowStreamReader reader = new ArrowStreamReader(new java.io.ByteArrayInputStream(stream), ArrowUtils.rootAllocator());
      try {
        while (reader.loadNextBatch()) {
          VectorSchemaRoot root = reader.getVectorSchemaRoot();
          ColumnVector[] columns = new ColumnVector[table.type.size()];
          for (int i = 0; i < columns.length; i++) columns[i] = new ArrowColumnVector(root.getVector(i));
          ColumnarBatch batch = new ColumnarBatch(columns, root.getRowCount());
          for (int i = 0; i < batch.numRows(); i++) rows.add(toRow.apply(batch.getRow(i)).copy());
        }
      } finally {
        reader.close();
      }
      if (bridge.projections.size() >= 64) bridge.projections.clear();
      if (stream.length < 1 << 20) bridge.projections.put(table.type, toRow);
      return rows;
    }
  }

  /** Asks Python only when it is executed, so EXPLAIN runs no search. */
  public static class LanceScan extends SparkPlan {
    final $Seq attributes;
    final Job job;

    public LanceScan($Seq attributes, Job job) {
      this.attributes = attributes;
      this.job = job;
    }

    public RDD doExecute() { return job.physical(job.run()).execute(); }
    public InternalRow[] executeTake(int n) { return job.physical(job.run()).executeTake(n); }

    public InternalRow[] executeCollect() {
      LogicalPlan answered = job.run();
      if (!(answered instanceof LocalRelation)) return job.physical(answered).executeCollect();
      return (InternalRow[]) list(((LocalRelation) answered).data()).toArray(new InternalRow[0]);
    }

    public $Seq innerChildren() {
      return seq(tableOf(job.plan) == null ? Collections.singletonList(job.plan) : Collections.EMPTY_LIST);
    }

    /** Operators above us travel to executors with their children, and executors do not have this class. */
    public Object writeReplace() {
      return create(LocalTableScanExec.class, new Object[] {attributes, seq(new ArrayList())});
    }

    public String nodeName() { return "LanceScan"; }
    public $Seq output() { return attributes; }
    public AttributeSet producedAttributes() { return outputSet(); }
    public $Seq children() { return seq(Collections.EMPTY_LIST); }
    public TreeNode withNewChildrenInternal($IndexedSeq children) { return this; }
    public int productArity() { return 2; }
    public Object productElement(int i) { return i == 0 ? (Object) attributes : (Object) job; }
    public boolean canEqual(Object other) { return other instanceof LanceScan; }

    public boolean equals(Object other) {
      return canEqual(other) && ((LanceScan) other).attributes.equals(attributes) && ((LanceScan) other).job.equals(job);
    }
  }

  // ---- Plumbing ----

  /** Python's answer: bytes, or JSON. It reports failures as values, because py4j would garble an exception. */
  Object ask(Map question) throws Exception {
    Object reply = python.apply(JSON.writeValueAsString(question));
    if (reply instanceof byte[]) return reply;
    Map answer = (Map) JSON.readValue((String) reply, Map.class);
    if (answer.containsKey("refusal")) throw new IllegalArgumentException((String) answer.get("refusal"));
    if (answer.containsKey("bug")) throw new IllegalStateException((String) answer.get("bug"));
    return answer;
  }

  Map settings($Session session) {
    Map conf = entries(session.sessionState().conf().getAllConfs()), settings = new HashMap();
    for (Iterator keys = conf.keySet().iterator(); keys.hasNext(); ) {
      if (!((String) keys.next()).startsWith(settingPrefix)) keys.remove();
    }
    settings.put("conf", conf);
    settings.put("cores", Integer.valueOf(session.sparkContext().defaultParallelism()));
    return settings;
  }

  boolean isOurDataSource(LogicalPlan plan) {
    if (!(plan instanceof DataSourceV2Relation)) return false;
    org.apache.spark.sql.connector.catalog.Table table = ((DataSourceV2Relation) plan).table();
    return table.getClass().getName().endsWith(".PythonTable") && format.equalsIgnoreCase(table.name());
  }

  Map describeLeaf($Session session, LogicalPlan plan) throws Exception {
    Map description = new HashMap(), options = new HashMap();
    if (tableOf(plan) != null) description.put("request", tableOf(plan).request);
    if (!isOurDataSource(plan)) return description;
    DataSourceV2Relation relation = (DataSourceV2Relation) plan;
    if (relation.identifier().isDefined()) {
      // Spark does not pass a catalog table's options on to a Python data source.
      Identifier identifier = (Identifier) relation.identifier().get();
      TableIdentifier name = new TableIdentifier(identifier.name(), Option.apply(identifier.namespace()[0]));
      CatalogStorageFormat storage = session.sessionState().catalog().getTableRawMetadata(name).storage();
      options = entries(storage.properties());
      if (storage.locationUri().isDefined()) options.put("location", storage.locationUri().get().toString());
    }
    options.putAll(relation.options().asCaseSensitiveMap());
    description.put("options", options);
    return description;
  }

  static RuntimeException unchecked(Exception error) {
    return error instanceof RuntimeException ? (RuntimeException) error : (RuntimeException) new IllegalStateException(error);
  }

  static Table tableOf(LogicalPlan plan) {
    BaseRelation relation = plan instanceof LogicalRelation ? ((LogicalRelation) plan).relation() : null;
    return relation instanceof Table ? (Table) relation : null;
  }

  static LogicalPlan onlyChild(LogicalPlan plan) {
    return (LogicalPlan) plan.children().apply(0);
  }

  static LogicalPlan withChild(LogicalPlan plan, LogicalPlan child) {
    return (LogicalPlan) plan.withNewChildren(seq(Collections.singletonList(child)));
  }

  /** Null for NULL, and false for a string that is not valid UTF-8. */
  static Object literalText(Object value) {
    if (value instanceof Float) return String.valueOf(((Float) value).doubleValue());
    if (value instanceof UTF8String && !UTF8String.fromString(value.toString()).equals(value)) return Boolean.FALSE;
    return value == null ? null : value.toString();
  }

  static Attribute attribute(String name, DataType type) {
    ExprId id = NamedExpression$.MODULE$.newExprId();
    return new AttributeReference(name, type, true, Metadata.empty(), id, seq(new ArrayList()));
  }

  static Alias alias(Expression child, Attribute as) {
    $Seq none = seq(new ArrayList());
    return new Alias(child, as.name(), as.exprId(), none, Option.apply(as.metadata()), none);
  }

  static final Map PARAMETER_NAMES = new ConcurrentHashMap();

  /** The names of a case class's fields. Their positions differ between Spark versions. */
  static String[] parameterNames(TreeNode node) {
    if (!PARAMETER_NAMES.containsKey(node.getClass())) {
      Parameter[] parameters = longestConstructor(node.getClass()).getParameters();
      String[] names = new String[Math.min(parameters.length, node.productArity())];
      for (int i = 0; i < names.length; i++) names[i] = parameters[i].getName();
      PARAMETER_NAMES.put(node.getClass(), names);
    }
    return (String[]) PARAMETER_NAMES.get(node.getClass());
  }

  static Constructor longestConstructor(Class type) {
    Constructor longest = null;
    for (Constructor each : type.getConstructors()) {
      if (longest == null || each.getParameterCount() > longest.getParameterCount()) longest = each;
    }
    return longest;
  }

  /** Calls a constructor to which newer Spark versions have added flags and options. */
  static Object create(Class type, Object[] leading) {
    Constructor constructor = longestConstructor(type);
    Class[] types = constructor.getParameterTypes();
    Object[] arguments = Arrays.copyOf(leading, types.length);
    for (int i = leading.length; i < types.length; i++) {
      arguments[i] = types[i] == Boolean.TYPE ? (Object) Boolean.FALSE : (Object) Option.empty();
    }
    try {
      return constructor.newInstance(arguments);
    } catch (Exception error) {
      throw unchecked(error);
    }
  }

  static List list(Object iterable) {
    List items = new ArrayList();
    for (scala.collection.Iterator each = ((scala.collection.Iterable) iterable).iterator(); each.hasNext(); ) {
      items.add(each.next());
    }
    return items;
  }

  static Map entries(Object scalaMap) {
    Map entries = new HashMap();
    for (Object entry : list(scalaMap)) entries.put(((Tuple2) entry)._1(), ((Tuple2) entry)._2());
    return entries;
  }

  static $Seq seq(List items) {
    return ($Seq) org.apache.spark.api.python.PythonUtils.toSeq(new ArrayList(items));
  }
}
