# shellcheck shell=bash disable=SC2154,SC2016
#
# The size of the inbox and the state, with their indexes, under the worker and default autovacuum.
# Rows come at a steady rate for STEADY seconds. A snapshot is held through the fourth tenth of those.

STEADY_RATE=5000

set_autovacuum() {
	sql --command "ALTER SYSTEM SET autovacuum = $1" --command "SELECT pg_reload_conf()"
}

run_steadily() {
	set_autovacuum on
	fresh_source ours 1 "every => '1 second'"
	sleep $((STEADY * 3 / 10)) && sql --command "SELECT pg_sleep($STEADY * 0.1)" &
	sql <<SQL
CREATE TABLE sizes (part float8, bytes bigint);
DO \$\$
DECLARE
	started timestamptz := clock_timestamp();
BEGIN
	FOR tick IN 0 .. $STEADY * 10 - 1 LOOP
		INSERT INTO ours
		SELECT clock_timestamp() - random() * interval '4 s', floor(random() * $KEYS),
			   floor(random() * 4000) / 4
		FROM generate_series(1, $STEADY_RATE / 10);
		INSERT INTO sizes
		SELECT tick / ($STEADY * 10.0), pg_total_relation_size('windowing.ours_1_inbox') +
										pg_total_relation_size('windowing.ours_1_state');
		COMMIT;
		PERFORM pg_sleep_until(started + (tick + 1) * interval '0.1 s');
	END LOOP;
END \$\$;
SQL
	wait $!
	set_autovacuum off
	say "Greatest size in each tenth, in MB: $(sql --command "
		SELECT string_agg(size::text, ' ' ORDER BY tenth)
		FROM (SELECT floor(part * 10) AS tenth, round(max(bytes) / 1e6, 1) AS size
			  FROM sizes GROUP BY 1) AS tenths")"
}

# greatest_size FROM UNTIL, as parts of the run
greatest_size() { sql --command "SELECT max(bytes) / 1e6 FROM sizes WHERE part BETWEEN $1 AND $2"; }

compare_sizes() {
	case $1 in
		setup) run_steadily ;;
		ours) greatest_size 0.8 1 ;;
		theirs) greatest_size 0.1 0.3 ;;
		check) stream_differences ours_1 ours '1 min' ;;
	esac
}

((STEADY == 0)) ||
	measure steady unit=MB runs=1 target='<= 1.5' against='before the snapshot' run=compare_sizes \
		title="Inbox and state after $STEADY s at $STEADY_RATE rows a second"

# The processor time of the launcher and the workers, beside streams that get no rows. It needs Linux.

IDLE_STREAMS=500
IDLE_SECONDS=10

create_idle_streams() {
	local i
	for ((i = 1; i <= IDLE_STREAMS; i++)); do
		echo "CREATE TABLE quiet_$i AS SELECT * FROM events LIMIT 10;"
		new_stream "quiet_${i}_1" "quiet_$i" "tumble(ts, '1 day')" "every => '1 second'"
	done | sql
	sleep 5
}

worker_nanoseconds() {
	sql --command "SELECT sum(split_part(pg_read_file('/proc/' || pid || '/schedstat', 0, 100), ' ', 1)::bigint)
				   FROM pg_stat_activity WHERE backend_type LIKE 'windowing %'"
}

watch_idle_streams() {
	local before
	case $1 in
		setup) create_idle_streams ;;
		ours)
			before=$(worker_nanoseconds)
			sleep $IDLE_SECONDS
			sql --command "SELECT ($(worker_nanoseconds) - $before) / 1e7 / $IDLE_SECONDS"
			;;
		check)
			sql --command "SELECT count(*) FROM windowing.streams WHERE rows_read <> 10"
			sql >/dev/null <<'SQL'
SELECT format('SELECT windowing.drop_stream(%L); DROP TABLE %s', stream, source) FROM windowing.streams \gexec
SQL
			;;
	esac
}

[[ ! -e /proc/self/schedstat ]] ||
	measure idle_streams unit='% of a core' form=alone runs=3 target='<= 1' run=watch_idle_streams \
		title="The worker, with $IDLE_STREAMS idle streams"
