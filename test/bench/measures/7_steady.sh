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
