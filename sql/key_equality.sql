-- ORDER BY ... USING also chooses the equality that GROUP BY uses. Under *<, 1.0 and 1.00 differ.
CREATE SCHEMA key_equality;
SET search_path = key_equality, public;
SET client_min_messages = warning;

CREATE TYPE amount AS (v numeric);
CREATE TABLE paid (t int, r amount);
INSERT INTO paid VALUES (1, ROW(1.0)), (2, ROW(1.00)), (3, ROW(1.0));

SELECT r, count(*) FROM paid GROUP BY 1 ORDER BY 1 USING *<;
SELECT r, session(t, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *<;
SELECT r, session(t, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *>;
SELECT r, count_window(2, order_by => t), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *<;
SELECT r, hop(t, 10, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *<;
SET enable_hashagg = off;
SELECT r, tumble(t, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *<;
RESET enable_hashagg;

-- An equality may also be coarser than the default. This one ignores the sign.
CREATE FUNCTION size_order(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN btint4cmp(abs($1), abs($2));
CREATE FUNCTION smaller(int, int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN abs($1) < abs($2); END';
CREATE FUNCTION as_large(int, int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN abs($1) = abs($2); END';
CREATE OPERATOR |<| (FUNCTION = smaller, LEFTARG = int, RIGHTARG = int);
CREATE OPERATOR |=| (FUNCTION = as_large, LEFTARG = int, RIGHTARG = int);
CREATE OPERATOR CLASS size_ops FOR TYPE int USING btree
    AS OPERATOR 1 |<|, OPERATOR 3 |=|, FUNCTION 1 size_order(int, int);

SET work_mem = '64kB';
SELECT count(*) AS sessions, min(n), max(n)
FROM (SELECT k, count(*) AS n FROM generate_series(-2000, 2000) k WHERE k <> 0
      GROUP BY k, session(sign(k)::int, 10) ORDER BY k USING |<|) s;
RESET work_mem;

-- What the engine cannot do is refused.
SELECT r FROM paid GROUP BY r, state_window(t, r) ORDER BY r USING *<;
SELECT r, r FROM paid GROUP BY 1, 2, session(t, 10) ORDER BY 1 USING *<;
CREATE TYPE unsortable AS (x xid, v numeric);
SELECT count(*) FROM paid GROUP BY ROW('7', (r).v)::unsortable, session(t, 10);
SELECT count(*) FROM paid GROUP BY ROW('7', (r).v)::unsortable, hop(t, 10, 10);

-- A stream ignores its query's ORDER BY, and so refuses one that changes the groups.
SELECT windowing.create_stream('by_image',
    'SELECT r, session(t, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING *<', every => NULL);
SELECT windowing.create_stream('by_value',
    'SELECT r, session(t, 10), count(*) FROM paid GROUP BY 1, 2 ORDER BY 1 USING >', every => NULL);
SELECT session, count FROM by_value_live;

DROP SCHEMA key_equality CASCADE;
