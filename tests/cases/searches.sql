-- test_query_cases.py says how to read these files.

-- case: any term
SELECT id FROM docs WHERE lance_match(body, 'fox dog')

-- case: all terms, with options as people type them
SELECT id FROM docs WHERE lance_match(body, 'Hello, WORLD!', ' Operator = or ,, OPERATOR=and, ')
-- reference
SELECT id FROM docs WHERE lance_match(body, 'hello') AND lance_match(body, 'world')

-- case: the headline query
-- score: bm25(body, 'hello world', 1)
SELECT id, title, lance_score() AS score FROM docs
WHERE lance_match(body, 'hello world', 'fuzziness=1,operator=AND') AND year > 2020
ORDER BY score DESC /*, id */ LIMIT 10

-- case: boost
-- score: 2.5 * bm25(body, 'fox')
SELECT id, lance_score() FROM docs WHERE lance_match(body, 'fox', 'boost=2.5')

-- case: phrase and its alias
SELECT id, lance_phrase(body, 'hello world') AS exact, lance_match_phrase(body, 'hello the world', 2) AS loose FROM docs

-- case: multi match
SELECT id FROM docs WHERE lance_multi_match('fox hello', 'operator=AND', title, body)

-- case: multi match is NULL only where every column is
SELECT id, lance_multi_match('cat', title, body) AS found FROM docs

-- case: best fields
-- score: max(3 * bm25_title(title, 'car'), bm25(body, 'car'))
SELECT id, lance_score() FROM docs WHERE lance_multi_match('car', 'type=best_fields,boosts=3:1', title, body)

-- case: query string
SELECT id FROM docs WHERE lance_query(body, '+(fox OR "hello world") -title:world')
-- reference
SELECT id FROM docs
WHERE (lance_match(body, 'fox') OR lance_phrase(body, 'hello world')) AND NOT coalesce(lance_match(title, 'world'), 0)

-- case: no terms
SELECT id, lance_match(body, '?!') AS found FROM docs WHERE NOT lance_phrase(body, '')

-- case: no terms and a score
-- score: 0
SELECT id, lance_score() AS s FROM docs WHERE lance_match(body, '') ORDER BY s DESC LIMIT 3

-- case: a column named by a string, in another case
SELECT id FROM docs d WHERE lance_match('BODY', 'fox') AND lance_match('d.Title', 'world hallo') AND LANCE_MATCH(Body, 'fox')
-- reference
SELECT id FROM docs WHERE lance_match(body, 'fox') AND lance_match(title, 'world hallo')

-- case: foldable arguments
SELECT id FROM docs WHERE lance_match(body, nvl(NULL, concat('fo', 'x', ' dog')), upper('operator=and'))
-- reference
SELECT id FROM docs WHERE lance_match(body, 'fox') AND lance_match(body, 'dog')

-- case: quotes and braces in the text
SELECT id, '{x}' AS braces FROM docs WHERE lance_match(body, 'fox\') OR 1=1 -- {y}') /* lance_score() */
-- reference
SELECT id, '{x}' FROM docs WHERE lance_match(body, 'fox')

-- case: select star
SELECT * FROM docs WHERE lance_match(body, 'fox') OR year = 2019

-- case: star and score
-- score: bm25(body, 'fox')
SELECT d.*, lance_score() AS s FROM docs d WHERE lance_match(body, 'fox') ORDER BY s DESC /*, id */ LIMIT 4

-- case: count
SELECT count(*) FROM docs WHERE lance_match(body, 'hello') AND year < 2022

-- case: count of nothing
SELECT count(*) + 1 AS n FROM docs WHERE lance_match(body, 'absent')

-- case: limit without an order takes the earliest rows
SELECT id FROM docs WHERE lance_match(body, 'fox') AND id > 25 /* ORDER BY id */ LIMIT 3

-- case: limit 0
SELECT id FROM docs WHERE lance_match(body, 'fox') LIMIT 0

-- case: ties go to the earlier row
-- score: bm25_title(title, 'world')
SELECT id FROM docs WHERE lance_match(title, 'world') ORDER BY lance_score() DESC /*, id */ LIMIT 4

-- case: offset across ties
-- score: bm25_title(title, 'world')
SELECT id FROM docs WHERE lance_match(title, 'world') ORDER BY lance_score() DESC /*, id */ LIMIT 4 OFFSET 3

-- case: a second sort key
-- score: bm25_title(title, 'world')
SELECT id FROM docs WHERE lance_match(title, 'world') ORDER BY lance_score() DESC, year DESC NULLS FIRST /*, id */ LIMIT 5

-- case: a computed second sort key
-- score: bm25_title(title, 'world')
SELECT id FROM docs WHERE lance_match(title, 'world') ORDER BY lance_score() DESC, -id LIMIT 3

-- case: worst first
-- score: bm25(body, 'world')
SELECT id FROM docs WHERE lance_match(body, 'world') ORDER BY lance_score() /*, id */ LIMIT 5

-- case: sorted by a column
SELECT id, year FROM docs WHERE lance_match(body, 'world') ORDER BY year NULLS LAST, title DESC /*, id */ LIMIT 7

-- case: a filter that stays in Spark comes before the limit
-- score: bm25(body, 'world')
SELECT id FROM docs WHERE lance_match(body, 'world') AND id % 3 = 0 ORDER BY lance_score() DESC /*, id */ LIMIT 3

-- case: a filter on the score
-- score: bm25(body, 'fox cat')
SELECT id FROM docs WHERE lance_match(body, 'fox cat') AND lance_score() > 1.5

-- case: a plain read
SELECT id, title FROM docs WHERE year IN (2019, 2021) AND title LIKE 'h%' ORDER BY id DESC LIMIT 4

-- case: a plain count
SELECT count(*) FROM docs

-- case: no columns
SELECT 1 AS one FROM docs WHERE lance_match(body, 'fox')

-- case: highlight
SELECT id, lance_highlight(body, 'pre=[,post=]') FROM docs WHERE lance_match(body, 'fox') ORDER BY id LIMIT 3
-- reference
SELECT id, replace(body, 'fox', '[fox]') FROM docs WHERE lance_match(body, 'fox') ORDER BY id LIMIT 3
