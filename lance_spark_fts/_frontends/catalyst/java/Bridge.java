// The JVM's half of the planning hook. It holds no search logic: it installs the rules, and passes questions to Python.
//
// bridge.py compiles this folder with the Janino that Spark ships (so: no generics, no lambdas), and fills in $Seq,
// $IndexedSeq, $Session and $Dataset, whose packages differ between Spark versions.

package lance_spark_fts;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Function;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.analysis.FunctionRegistry;
import org.apache.spark.sql.catalyst.catalog.CatalogStorageFormat;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.optimizer.InlineCTE;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.internal.SessionState;
import org.apache.spark.sql.types.*;
import org.apache.spark.util.ThreadUtils;
import scala.Option;
import scala.runtime.AbstractFunction1;
import static lance_spark_fts.Catalyst.*;

public class Bridge {
  static final ObjectMapper JSON = new ObjectMapper();

  // In place of a stage, for the builder of the planner's strategy.
  static final int PHYSICAL = -1;

  Function python;
  String format;
  String settingPrefix;
  List functions;
  // Plans that Python is about to name, row converters by schema, and the extensions that have our rules.
  final Map offered = new ConcurrentHashMap(), projections = new ConcurrentHashMap(), extended = new WeakHashMap();
  // While it is busy it takes no more work, and whoever needs an answer then gets it on their own thread.
  final Executor helper = new ThreadPoolExecutor(0, 1, 60L, TimeUnit.SECONDS, new SynchronousQueue(),
      ThreadUtils.namedThreadFactory("lance-fts"), new ThreadPoolExecutor.DiscardPolicy());

  public void start(Function python, String format, String settingPrefix, String functions) {
    this.python = python;
    this.format = format;
    this.settingPrefix = settingPrefix;
    this.functions = Arrays.asList(functions.split(","));
  }

  /** Adds our rules to a session that may be in use, and to those that are later made from it. */
  public void install($Session session) throws Exception {
    SessionState state = session.sessionState();
    Field field = state.getClass().getDeclaredField("planNormalizationRules");
    field.setAccessible(true);
    List rules = list(field.get(state));
    for (Object rule : rules) if (rule instanceof Step) return;
    rules.add(new Step(this, session, Table.BOUND));
    field.set(state, seq(rules));

    SparkSessionExtensions extensions = session.extensions();
    if (extended.put(extensions, Boolean.TRUE) != null) return;
    extensions.injectPlanNormalizationRule(new Builder(this, Table.BOUND));
    extensions.injectPreCBORule(new Builder(this, Table.PLANNED));
    extensions.injectPlannerStrategy(new Builder(this, PHYSICAL));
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
    Table table = new Table(session, type, planned ? Table.PLANNED : Table.LIVE, request, label, size, onDriver);
    LogicalPlan plan = (LogicalPlan) create(LogicalRelation.class, new Object[] {table, seq(output)});
    if (!select.isEmpty()) plan = withLeaf(session.sessionState().sqlParser().parsePlan(select), plan);
    return $Dataset.ofRows(session, plan);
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
      if (stage == PHYSICAL) return new Strategy(bridge, ($Session) session);
      return new Step(bridge, ($Session) session, stage);
    }
  }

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

  /** Python's answer: bytes, or JSON. It reports failures as values, because py4j would garble an exception. */
  Object ask(Map question) throws Exception {
    Object reply = python.apply(JSON.writeValueAsString(question));
    if (reply instanceof byte[]) return reply;
    Map answer = (Map) JSON.readValue((String) reply, Map.class);
    if (answer.containsKey("refusal")) throw new IllegalArgumentException((String) answer.get("refusal"));
    if (answer.containsKey("bug")) throw new IllegalStateException((String) answer.get("bug"));
    return answer;
  }

  /** The request's rows, or a plan that reads them in tasks. */
  FutureTask answerTo(String request) {
    final Map question = new HashMap();
    question.put("step", "run");
    question.put("request", request);
    return new FutureTask(new Callable() {
      public Object call() throws Exception { return ask(question); }
    });
  }

  FutureTask begin(String request) {
    FutureTask answer = answerTo(request);
    helper.execute(answer);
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
}
