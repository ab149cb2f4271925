# shellcheck shell=bash disable=SC2154,SC2016
#
# What each step costs by itself: the time of a query that has the step, less that of one without.

COUNTED='count(*) AS n, sum(v) AS total'

# Windows of a second hold about one row of a key, as long as there are 1,000 keys.
SHORT='1 s'

ours_assign() { echo "SELECT tumble(ts, '1 min') AS during FROM events GROUP BY during"; }
theirs_assign() { echo "$(ours_assign) LIMIT 0"; }
stock_assign() { echo "SELECT DISTINCT during FROM ($(stock_tumble events '1 min')) AS stock"; }

ours_scalar() { echo "SELECT tumble(ts, '1 min') AS during FROM events"; }
theirs_scalar() { echo "SELECT ts FROM events"; }
stock_scalar() {
	echo "SELECT tstzrange(start, start + interval '1 min')
		FROM events, date_bin('1 min', ts, $START) AS start"
}

ours_aggregate() { windowed "tumble(ts, '1 min')" events "$COUNTED"; }
theirs_aggregate() { ours_assign; }
stock_aggregate() { echo "SELECT during, k, n, total FROM ($(stock_tumble events '1 min')) AS stock"; }

ours_produce() { windowed "tumble(ts, '$SHORT')" events; }
theirs_produce() { windowed "tumble(ts, '1 min')" events; }
stock_produce() { stock_tumble events "$SHORT"; }

compare_steps() {
	case $2 in
		ours | theirs) timed_query "$("$2_$1")" ;;
		check) differences "$("ours_$1")" "$("stock_$1")" ;;
	esac
}

# Its figures are scaled to ROWS windows, as there are fewer of those than rows.
compare_production() {
	case $1 in
		setup)
			sql --command "CREATE TABLE more_windows AS
				SELECT (SELECT count(*) FROM ($(ours_produce)) AS short) -
					   (SELECT count(*) FROM ($(theirs_produce)) AS long) AS count"
			;;
		ours | theirs) sql --command "SELECT $(compare_steps produce "$1") * $ROWS / count FROM more_windows" ;;
		check) compare_steps produce check ;;
	esac
}

measure cost_assign form=cost title='Reading a row and assigning its window, in `GROUP BY`' \
	against='no rows' run='compare_steps assign'
measure cost_scalar form=cost title='`tumble` as a function, which also builds a range for each row' \
	against='the scan' run='compare_steps scalar'
measure cost_aggregate form=cost title='Aggregating a row, `count` and `sum` by key' \
	against='only assigning it' target='<= 100' run='compare_steps aggregate'
measure cost_window form=cost title='Producing a window, from opening it to its row' \
	against='the same rows in fewer windows' target='<= 1000' run=compare_production

# Each commit closes one window. The writer then looks for it without pause, so the figure is the
# time until a reader can see it. A percentile of the milliseconds is printed.
commit_to_emit() {
	sql <<SQL
SELECT windowing.drop_stream('quick', if_exists => true) \\gset
DROP TABLE IF EXISTS ticks, waits;
CREATE TABLE ticks (ts int);
CREATE UNLOGGED TABLE waits (waited interval);
SELECT windowing.create_stream('quick', 'SELECT tumble(ts, 1) AS during, count(*) FROM ticks GROUP BY 1',
	every => '0') \\gset
SET statement_timeout = '5 min';
DO \$\$
DECLARE
	committed timestamptz;
BEGIN
	FOR tick IN 0 .. 1010 LOOP
		INSERT INTO ticks VALUES (tick);
		committed := clock_timestamp();
		COMMIT;
		WHILE tick > 0 AND NOT EXISTS (SELECT FROM quick WHERE during = int8range(tick - 1, tick)) LOOP
		END LOOP;
		INSERT INTO waits SELECT clock_timestamp() - committed WHERE tick > 10;
		PERFORM pg_sleep(random() / 100);
	END LOOP;
END \$\$;
SELECT percentile_cont($1) WITHIN GROUP (ORDER BY extract(epoch FROM waited) * 1000) FROM waits;
SQL
}

measure_latency() {
	case $2 in
		ours) commit_to_emit "$1" ;;
		check) differences "SELECT during, count FROM quick" \
			"SELECT int8range(ts, ts + 1), 1::bigint FROM generate_series(0, 1009) AS ts" ;;
	esac
}

measure latency_median form=alone runs=3 title="Commit to emitted row with \`every => '0'\`, median" \
	run='measure_latency 0.5'
measure latency_tail form=alone runs=3 title='The same, 99th percentile' target='<= 20' \
	run='measure_latency 0.99'
