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
	local set="SET max_parallel_workers_per_gather = $2;"
	case $3 in
		# Without these, the planner expects far too many groups to use workers for stock SQL.
		setup) (($2 == 0)) || sql --command "CREATE STATISTICS minutes
			ON date_bin('1 min', ts, $START) FROM events" --command "ANALYZE events" ;;
		ours | theirs) timed_query "$("$3_$1")" "$set" ;;
		# OVER repeats a window for each row with the same key and time.
		check) PGOPTIONS="-c max_parallel_workers_per_gather=$2" \
			differences "$("ours_$1")" "SELECT DISTINCT * FROM ($("theirs_$1")) AS stock" ;;
	esac
}

# measure_query KIND TITLE AGAINST TARGET
measure_query() {
	measure "$1" title="Query, $2" against="$3" target="<= $4" variants='<= 1' \
		chart="Query, $2 / $3" run="compare_queries $1 0"
	measure "parallel_$1" title="Parallel query, $2" against="$3" target='<= 1' \
		run="compare_queries $1 2"
}

measure_query tumble '`tumble` 1 min' '`GROUP BY date_bin`' 0.6
measure_query hop '`hop` 1 min / 10 min' '`generate_series`' 0.07
measure_query session '`session` 3 s' '`lag` and a running sum' 0.2
measure_query sliding '`slidingwindow` 10 min, `max`' '`OVER (RANGE ...)`' 0.1

measure state title='Query, `state_window`' against='`lag` and a running sum' target='<= 1' \
	run='compare_queries state 0'
measure count title='Query, `count_window` of 100' against='`row_number`' target='<= 1' \
	run='compare_queries count 0'
