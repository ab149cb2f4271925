# shellcheck shell=bash disable=SC2154,SC2016
#
# Windowed queries against the way that each is written in stock SQL.

ours_tumble() { windowed "tumble(ts, '1 min')" events; }
theirs_tumble() { stock_tumble events '1 min'; }

ours_hop() { windowed "hop(ts, '1 min', '10 min')" events; }
theirs_hop() { stock_hop events 10; }

ours_session() { windowed "session(ts, '3 s')" events; }
theirs_session() {
	echo "SELECT tstzrange(min(ts), max(ts) + interval '3 s') AS during, $keys, $AGGREGATES
		FROM (SELECT *, sum(starts) OVER (PARTITION BY $keys ORDER BY ts) AS number
			  FROM (SELECT *, (ts - lag(ts) OVER (PARTITION BY $keys ORDER BY ts) > interval '3 s'
							   IS TRUE)::int AS starts
					FROM events) AS marked) AS numbered
		GROUP BY $keys, number"
}

# stock_sessions RANGE STARTS: STARTS is true of a session's first row, over the window "w".
stock_sessions() {
	echo "SELECT $1 AS during, $keys, $AGGREGATES
		FROM (SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY $keys ORDER BY ts) AS number
			  FROM (SELECT *, $2 AS starts FROM events
					WINDOW w AS (PARTITION BY $keys ORDER BY ts
								 ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS marked) AS numbered
		GROUP BY $keys, number"
}

OWN_GAP="CASE WHEN v < 500 THEN interval '2 s' ELSE interval '4 s' END"
ours_own_gaps() { windowed "session(ts, $OWN_GAP)" events; }
theirs_own_gaps() {
	stock_sessions "tstzrange(min(ts), max(ts + $OWN_GAP))" "ts > max(ts + $OWN_GAP) OVER w"
}

# Rows that share a time end their session together, so that lag need not look past one.
LOGOUT="date_part('second', ts) < 3"
ours_ends_when() { windowed "session(ts, '3 s', ends_when => $LOGOUT)" events; }
theirs_ends_when() {
	stock_sessions "CASE WHEN bool_or($LOGOUT) THEN tstzrange(min(ts), max(ts), '[]')
						 ELSE tstzrange(min(ts), max(ts) + interval '3 s') END" \
		"ts > lag(ts + CASE WHEN $LOGOUT THEN interval '0' ELSE interval '3 s' END) OVER w"
}

# Each start depends on the one before. The recursion walks through the times of a plain session.
ours_max_length() { windowed "session(ts, '3 s', '20 s')" events; }
theirs_max_length() {
	echo "WITH RECURSIVE numbered AS (
			SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY $keys ORDER BY ts) AS number
			FROM (SELECT *, ts > lag(ts) OVER (PARTITION BY $keys ORDER BY ts) + interval '3 s' AS starts
				  FROM events) AS marked
		), walk AS (
			SELECT $keys, min(ts) AS first, array_agg(ts) AS times, array_agg(v) AS vs
			FROM numbered GROUP BY $keys, number
			UNION ALL
			SELECT $keys, times[next], times[next:], vs[next:]
			FROM walk, LATERAL (SELECT width_bucket(first + interval '19.999999 s', times) + 1) AS n (next)
			WHERE next <= cardinality(times))
		SELECT tstzrange(first, least(last + interval '3 s', first + interval '20 s')) AS during,
			$keys, n, total, mean, low, high
		FROM walk, LATERAL (SELECT width_bucket(first + interval '19.999999 s', times)) AS c (count),
			LATERAL (SELECT times[count] AS last, $AGGREGATES FROM unnest(vs[:count]) AS v) AS totals"
}

# Three seconds in four have no values. Both sides break ties by the value.
HOLED="(SELECT *, CASE WHEN date_part('second', ts)::int % 4 = 0 THEN v END AS known FROM events) AS holed"
ours_fill_forward() {
	echo "SELECT ts, $keys, fill_forward(known) OVER (PARTITION BY $keys ORDER BY ts, v) FROM $HOLED"
}
theirs_fill_forward() {
	echo "SELECT ts, $keys, max(known) OVER (PARTITION BY $keys, number)
		FROM (SELECT *, count(known) OVER (PARTITION BY $keys ORDER BY ts, v ROWS UNBOUNDED PRECEDING) AS number
			  FROM $HOLED) AS numbered"
}

ours_fill_linear() {
	echo "SELECT ts, $keys, fill_linear(known, ts) OVER (PARTITION BY $keys ORDER BY ts, v) FROM $HOLED"
}
theirs_fill_linear() {
	local point="(ARRAY[at, known]) FILTER (WHERE known IS NOT NULL)"
	echo "SELECT ts, $keys, coalesce(known, a[2] + (b[2] - a[2]) * (at - a[1]) / (b[1] - a[1]))
		FROM (SELECT *, max$point OVER (PARTITION BY $keys ORDER BY ts) AS a,
					 min$point OVER (PARTITION BY $keys ORDER BY ts DESC) AS b
			  FROM (SELECT *, round(date_part('epoch', ts - $START) * 1e6) AS at FROM $HOLED OFFSET 0) AS placed
			 ) AS neighbours"
}

ours_sliding() { windowed "slidingwindow(ts, interval '10 min')" events 'max(v) AS high'; }
theirs_sliding() {
	echo "SELECT tstzrange(ts - interval '10 min', ts, '[]') AS during, $keys,
			max(v) OVER (PARTITION BY $keys ORDER BY ts RANGE interval '10 min' PRECEDING) AS high
		FROM events"
}

# Two rows of a key may share a time. These give them one state, and leave their order out of it.
BUSY="date_part('second', ts)::int % 10 < 7"
ours_state() { windowed "state_window(ts, $BUSY)" events; }
theirs_state() {
	echo "SELECT tstzrange(min(ts), lead(min(ts)) OVER (PARTITION BY $keys ORDER BY number)) AS during,
			$keys, $AGGREGATES
		FROM (SELECT *, sum(starts) OVER (PARTITION BY $keys ORDER BY ts) AS number
			  FROM (SELECT *, (busy <> lag(busy) OVER (PARTITION BY $keys ORDER BY ts) IS TRUE)::int AS starts
					FROM (SELECT *, $BUSY AS busy FROM events) AS states) AS marked) AS numbered
		GROUP BY $keys, number"
}

TIMES='count(*) AS n, min(ts) AS first, max(ts) AS last'
ours_count() { windowed "count_window(100, order_by => ts)" events "$TIMES"; }
theirs_count() {
	echo "SELECT int8range(number * 100, number * 100 + 100) AS during, $keys, $TIMES
		FROM (SELECT *, (row_number() OVER (PARTITION BY $keys ORDER BY ts) - 1) / 100 AS number
			  FROM events) AS numbered
		GROUP BY $keys, number"
}

# compare_queries KIND PARALLEL_WORKERS STEP
compare_queries() {
	local set="SET max_parallel_workers_per_gather = $2;" rows=ALL
	case $3 in
		# Without these, the planner expects far too many groups to use workers for stock SQL.
		setup) (($2 == 0)) || sql --command "CREATE STATISTICS minutes
			ON date_bin('1 min', ts, $START) FROM events" --command "ANALYZE events" ;;
		ours | theirs) timed_query "$("$3_$1")" "$set" ;;
		check)
			# OVER repeats a sliding window for each row with the same key and time.
			[[ $1 != sliding ]] || rows=DISTINCT
			PGOPTIONS="-c max_parallel_workers_per_gather=$2" \
				differences "$("ours_$1")" "SELECT $rows * FROM ($("theirs_$1")) AS stock"
			;;
	esac
}

# measure_query KIND TITLE AGAINST TARGET [TARGET_OF_VARIANTS]
measure_query() {
	measure "$1" title="Query, $2" against="$3" target="<= $4" variants="<= ${5:-1}" \
		chart="Query, $2 / $3" run="compare_queries $1 0"
	measure "parallel_$1" title="Parallel query, $2" against="$3" target='<= 1' \
		run="compare_queries $1 2"
}

measure_query tumble '`tumble` 1 min' '`GROUP BY date_bin`' 0.2 0.36
measure_query hop '`hop` 1 min / 10 min' '`generate_series`' 0.025 0.044
measure_query session '`session` 3 s' '`lag` and a running sum' 0.06 0.16
measure_query sliding '`slidingwindow` 10 min, `max`' '`OVER (RANGE ...)`' 0.1

measure state title='Query, `state_window`' against='`lag` and a running sum' target='<= 0.2' \
	run='compare_queries state 0'
measure count title='Query, `count_window` of 100' against='`row_number`' target='<= 0.3' \
	run='compare_queries count 0'

# measure_shape KIND TITLE AGAINST
measure_shape() {
	measure "shape_$1" title="Query, $2" against="$3" target='<= 0.5' run="compare_queries $1 0"
}

measure_shape own_gaps '`session`, a gap for each row' 'A running `max` and a running count'
measure_shape ends_when '`session` with `ends_when`' '`lag` and a running count'
measure_shape max_length '`session` with `max_length`' 'A recursive query'
measure_shape fill_forward '`fill_forward`' 'A running count, and `max` over it'
measure_shape fill_linear '`fill_linear`' 'A running `max` and `min`'
