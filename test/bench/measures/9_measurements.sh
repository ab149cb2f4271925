# shellcheck shell=bash disable=SC2154,SC2016
#
# tumble_fill and the aggregates that see across windows, against the fastest stock SQL that we know.
#
# No two readings have one key and time, so stock SQL need not break ties. Results are compared as float4,
# since it counts in seconds and we in microseconds.

MINUTE="date_bin('1 min', ts, $START)"

by_minute() { windowed "tumble(ts, '1 min')" readings "$1"; }
minutes_of() {
	echo "SELECT tstzrange(start, start + interval '1 min') AS during, k, $1
		FROM (SELECT $MINUTE AS start, k, ts, v $2 FROM readings $3) AS marked GROUP BY start, k"
}

# A row holds to the next or to its window's end. A window's first row also adds what is carried in.
HELD="date_part('epoch', least(next, start + interval '1 min') - ts)"
CARRIED="CASE WHEN previous < start THEN date_part('epoch', ts - start) END"
AREA="sum(v * $HELD + coalesce(before * $CARRIED, 0))"
IN_ORDER='WINDOW line AS (PARTITION BY k ORDER BY ts)'
NEIGHBOURS=', lead(ts) OVER line AS next, lag(ts) OVER line AS previous, lag(v) OVER line AS before'

ours_mean() { by_minute 'time_weighted_avg(v)::float4'; }
theirs_mean() {
	minutes_of "($AREA / CASE WHEN count(previous) = count(*) THEN 60
		ELSE 60 - date_part('epoch', min(ts) - start) END)::float4" "$NEIGHBOURS" "$IN_ORDER"
}

ours_integral() { by_minute "time_integral(v, '1 s')::float4"; }
theirs_integral() { minutes_of "$AREA::float4" "$NEIGHBOURS" "$IN_ORDER"; }

ours_counter() { by_minute 'counter_increase(v)'; }
theirs_counter() {
	minutes_of 'sum(CASE WHEN v < before THEN v ELSE v - before END)' \
		', lag(v, 1, v) OVER line AS before' "$IN_ORDER"
}

# Every window has a value of its own, which spares stock SQL the carrying.
ours_last() { by_minute 'last_known(v)'; }
theirs_last() { minutes_of "(max(ARRAY[date_part('epoch', ts), v]))[2]" '' ''; }

# One window in seven is empty.
ours_fill() { windowed "tumble_fill(ts, '2 s', '10 s')" readings 'count(*), sum(v)'; }
theirs_fill() {
	echo "SELECT tstzrange(at, at + interval '2 s') AS during, k,
			CASE WHEN at = start THEN n ELSE 0 END, CASE WHEN at = start THEN total END
		FROM (SELECT *, generate_series(start, least(next - interval '2 s', start + interval '10 s'), '2 s') AS at
			  FROM (SELECT *, lead(start) OVER (PARTITION BY k ORDER BY start) AS next
					FROM (SELECT k, date_bin('2 s', ts, $START) AS start, count(*) AS n, sum(v) AS total
						  FROM readings GROUP BY 1, 2) AS grouped) AS paired) AS filled"
}

compare_measurements() {
	if [[ $2 == setup ]]; then
		sql --command "CREATE TABLE readings AS SELECT ts, k, v
			FROM (SELECT DISTINCT ON (k, ts) ctid AS place, * FROM events) AS once ORDER BY place" \
			--command 'VACUUM (FREEZE, ANALYZE) readings' >/dev/null
	else
		compare_queries "$1" 0 "$2"
	fi
}

# measure_measurement KIND TITLE AGAINST
measure_measurement() {
	measure "across_$1" title="Query, $2" against="$3" target='<= 0.5' run="compare_measurements $1"
}

measure_measurement fill '`tumble_fill` 2 s' '`lead` and `generate_series` on the groups'
measure_measurement mean '`time_weighted_avg`' '`lead` and `lag`'
measure_measurement integral '`time_integral`' '`lead` and `lag`'
measure_measurement last '`last_known`' '`max` of an array'
measure_measurement counter '`counter_increase`' '`lag`'
