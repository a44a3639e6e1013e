"""Builds and walks checked queries."""

from collections.abc import Iterable, Iterator

from lance_spark_fts._model.scan_pb2 import Query

NOTHING = Query()


def boolean(must: Iterable[Query] = (), should: Iterable[Query] = (), must_not: Iterable[Query] = ()) -> Query:
    """A boolean query, less the clauses that cannot matter."""
    must = list(must)
    should = [query for query in should if query != NOTHING]
    must_not = [query for query in must_not if query != NOTHING]
    if NOTHING in must or not (must or should):
        return NOTHING
    if len(must) + len(should) == 1 and not must_not:
        return (must or should)[0]
    return Query(must=must, should=should, must_not=must_not)


def best(queries: Iterable[Query]) -> Query:
    queries = [query for query in queries if query != NOTHING]
    return queries[0] if len(queries) == 1 else Query(best=queries)


def boosted(query: Query, boost: float) -> Query:
    if boost == 1 or query == NOTHING:
        return query
    result = Query()
    result.CopyFrom(query)
    result.boost = boost * boost_of(query)
    return result


def boost_of(query: Query) -> float:
    return query.boost if query.HasField("boost") else 1.0


def leaves(query: Query) -> Iterator[Query]:
    clauses = [] if query.HasField("match") or query.HasField("phrase") else _clauses(query)
    if not clauses:
        yield query
    for clause in clauses:
        yield from leaves(clause)


def _clauses(query: Query) -> list[Query]:
    return [*query.must, *query.should, *query.must_not, *query.best]


def is_fuzzy(leaf: Query) -> bool:
    return leaf.match.HasField("variants")


def own_columns(leaf: Query) -> list[str]:
    """The columns whose indexes a leaf searches."""
    return [leaf.phrase.column] if leaf.HasField("phrase") else list(leaf.match.columns)


def own_terms(leaf: Query) -> list[str]:
    return [*leaf.match.terms, *(term for slot in leaf.phrase.slots for term in slot.terms)]


def columns_of(*queries: Query) -> list[str]:
    return list(dict.fromkeys(column for query in queries for leaf in leaves(query) for column in own_columns(leaf)))
