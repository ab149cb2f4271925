-- The windowed queries of the Nexmark benchmark, on an auction site whose rows are up to 3 seconds out of order.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA nexmark;
SET search_path = nexmark, public;

CREATE TABLE person (id int, name text, ts timestamptz);
CREATE TABLE auction (id int, seller int, ts timestamptz, expires timestamptz);
CREATE TABLE bid (auction int, bidder int, price int, ts timestamptz);
CREATE INDEX ON auction (seller, ts);
CREATE INDEX ON bid (auction, ts);
CREATE INDEX ON bid (ts);

-- Ten events a second: of each twenty, one is a person and three are auctions. Sellers and bids go to recent ones.
SELECT FROM setseed(0.15);
CREATE TABLE script AS
SELECT n, ts, ts + random() * interval '3 seconds' AS arrives,
    CASE WHEN n % 20 = 0 THEN 'person' WHEN n % 20 <= 3 THEN 'auction' ELSE 'bid' END AS kind,
    greatest(n / 20 - floor(random() ^ 2 * 8)::int, 0) AS person,
    CASE WHEN n % 20 <= 3 THEN n / 20 * 3 + n % 20
        ELSE greatest(n / 20 * 3 + 3 - floor(random() ^ 2 * 20)::int, 1) END AS auction,
    floor(random() * 500)::int AS price,
    ts + (2 + random() * 15) * interval '1 second' AS expires
FROM generate_series(0, 1799) n, LATERAL (SELECT timestamptz '2024-01-01 00:00+00' + n * interval '100 ms') AS t (ts);

CREATE TABLE streams (name text, query text);
INSERT INTO streams VALUES
    ('bids_per_auction', $$
        SELECT hop(ts, '2 seconds', '10 seconds') AS during, auction, count(*) AS bids FROM bid GROUP BY 1, 2 $$),
    ('q7', $$
        SELECT tumble(ts, '10 seconds') AS during, auction, bidder, price, ts
        FROM bid JOIN (SELECT tumble(ts, '10 seconds') AS w, max(price) AS top FROM bid GROUP BY 1) AS highest
            ON tumble(ts, '10 seconds') = w AND price = top
        GROUP BY 1, 2, 3, 4, 5 $$),
    ('q8', $$
        SELECT tumble(p.ts, '10 seconds') AS during, p.id, p.name
        FROM person p JOIN auction a ON a.seller = p.id AND tumble(a.ts, '10 seconds') = tumble(p.ts, '10 seconds')
        GROUP BY 1, 2, 3 $$),
    ('q9', $$
        SELECT tumble(a.ts, '10 seconds') AS during, a.id, max(b.price) AS price,
            first_by(b.bidder, (-b.price, b.ts)) AS bidder
        FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires
        GROUP BY 1, 2 $$),
    ('q11', $$
        SELECT session(ts, '10 seconds') AS during, bidder, count(*) AS bids FROM bid GROUP BY 1, 2 $$),
    ('q12', $$
        SELECT tumble(processing_time(), '10 seconds') AS during, bidder, count(*) AS bids FROM bid GROUP BY 1, 2 $$);

-- Nothing is corrected afterwards, so each window has to be right when it is sealed.
SELECT count(windowing.create_stream(name, query, every => NULL, on_late => 'side_output',
    watermark_delay => '3 seconds')) FROM streams;
CREATE VIEW q5 AS
SELECT during, auction, bids
FROM (SELECT *, rank() OVER (PARTITION BY during ORDER BY bids DESC) FROM bids_per_auction) AS ranked
WHERE rank = 1;

DO $$
DECLARE
    step tstzrange;
BEGIN
    PERFORM windowing.advance(name::regclass) FROM streams;
    FOR step IN SELECT DISTINCT tumble(arrives, '2 seconds') FROM script ORDER BY 1 LOOP
        INSERT INTO person SELECT n / 20, 'person ' || n / 20, ts FROM script WHERE kind = 'person' AND arrives <@ step;
        INSERT INTO auction SELECT auction, person, ts, expires FROM script WHERE kind = 'auction' AND arrives <@ step;
        INSERT INTO bid SELECT auction, person, price, ts FROM script WHERE kind = 'bid' AND arrives <@ step;
        PERFORM windowing.advance(name::regclass) FROM streams;
    END LOOP;
END $$;

-- Most windows have closed by themselves.
SELECT (SELECT count(DISTINCT during) FROM q7), (SELECT count(DISTINCT during) FROM q8),
    (SELECT count(DISTINCT during) FROM q9);
SELECT count(*) FROM streams, windowing.advance(name::regclass, 'infinity');
SELECT sum(rows_late), sum(rows_failed), sum(rows_unmatched) FROM windowing.streams;

-- The answers in SQL that has no windows of ours. It prints how many rows there are, and how many differ.
CREATE FUNCTION compare(ours text, plain text, OUT total bigint, OUT different bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('WITH a AS (%s), b AS (%s) SELECT (SELECT count(*) FROM b), count(*)
        FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) AS unpaired', ours, plain)
    INTO total, different;
END $$;
CREATE FUNCTION start_of(ts timestamptz, size interval DEFAULT '10 seconds') RETURNS timestamptz
    LANGUAGE sql RETURN date_bin(size, ts, '2024-01-01 00:00+00');

-- q5: the auctions with the most bids in each sliding window.
SELECT * FROM compare('SELECT lower(during), auction, bids FROM q5', $$
    WITH counts AS (
        SELECT start_of(ts, '2 seconds') - back * interval '2 seconds' AS start, auction, count(*) AS bids
        FROM bid, generate_series(0, 4) back GROUP BY 1, 2)
    SELECT * FROM counts WHERE (start, bids) IN (SELECT start, max(bids) FROM counts GROUP BY 1) $$);

-- q7: the highest bids of each window.
SELECT * FROM compare('SELECT lower(during), auction, bidder, price, ts FROM q7', $$
    SELECT start_of(ts), * FROM bid
    WHERE (start_of(ts), price) IN (SELECT start_of(ts), max(price) FROM bid GROUP BY 1) $$);

-- q8: the people who opened an auction in the window in which they registered.
SELECT * FROM compare('SELECT lower(during), id, name FROM q8', $$
    SELECT start_of(ts), id, name FROM person WHERE (id, start_of(ts)) IN (SELECT seller, start_of(ts) FROM auction) $$);

-- q9: each auction's winning bid. Of equal ones, the first wins.
SELECT * FROM compare('SELECT id, price, bidder FROM q9', $$
    SELECT DISTINCT ON (a.id) a.id, price, bidder
    FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires
    ORDER BY a.id, price DESC, b.ts $$);

-- q11: the bids in each of a bidder's sessions.
SELECT * FROM compare('SELECT lower(during), upper(during), bidder, bids FROM q11', $$
    SELECT min(ts), max(ts) + '10 seconds', bidder, count(*)
    FROM (SELECT *, count(*) FILTER (WHERE is_first) OVER (PARTITION BY bidder ORDER BY ts) AS session
        FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY bidder ORDER BY ts) > '10 seconds' AS is_first FROM bid) AS marked) AS numbered
    GROUP BY bidder, session $$);

-- q12: each bidder's bids in windows of processing time. Which window has a bid depends on the clock.
SELECT * FROM compare('SELECT bidder, sum(bids) FROM q12 GROUP BY 1', 'SELECT bidder, count(*) FROM bid GROUP BY 1');

DROP SCHEMA nexmark CASCADE;
