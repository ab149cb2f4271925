# shellcheck shell=bash disable=SC2154,SC2016
#
# Alerts on the devices, zones and regions of a fleet like that of 4_rollups.sh, and the noticing of silence.

SILENT_DEVICES=100

# alerting_fleet NAME DAYS: each device has a span for each day, and ends up online. A zone is down while
# any of its devices is, and a region while any of its zones is. So one device changes all three levels.
# The days are loaded as one backlog, so the inbox is cut short afterwards, as operations.md advises.
alerting_fleet() {
	local day
	[[ -z $(sql --command "SELECT to_regclass('fleet.$1')") ]] || return 0
	{
		echo "CREATE SCHEMA IF NOT EXISTS fleet;
			CREATE TABLE fleet.$1_events (ts timestamptz, device int, zone int, region int, down bool);
			SELECT windowing.record('fleet.$1', 'fleet.$1_events', 'ts', '{device}', 'down',
				parents => '{zone, region}', every => NULL, alerts => true);"
		for ((day = $2 - 1; day >= 0; day--)); do
			echo "INSERT INTO fleet.$1_events
				SELECT $START - $day * interval '24 h', i, i % $FLEET_ZONES, i % $FLEET_ZONES % 10, $day % 2 = 1
				FROM generate_series(0, $FLEET_DEVICES - 1) AS i;
				SELECT windowing.advance('fleet.$1');"
		done
		echo "SELECT windowing.create_rollup('fleet.$1_zones', 'fleet.$1', '{zone}', alerts => true);
			SELECT windowing.create_rollup('fleet.$1_regions', 'fleet.$1_zones', '{region}', alerts => true);
			CREATE SEQUENCE fleet.$1_minutes;
			VACUUM (FREEZE, ANALYZE, TRUNCATE); CHECKPOINT;"
	} | sql >/dev/null
}

# change_device NAME DEVICE true|false
change_device() {
	echo "INSERT INTO fleet.$1_events VALUES ($START + nextval('fleet.$1_minutes') * interval '1 min',
		$2, $2 % $FLEET_ZONES, $2 % $FLEET_ZONES % 10, $3);"
}

# Prints the buffers of the first plan in the output of the SQL on standard input.
buffers_touched() {
	sql | LC_ALL=C awk '/"Shared (Hit|Read) Blocks"/ && ++seen <= 2 { total += $4 } END { print total }'
}

# alert_differences NAME: between each level's windows and its replayed alerts.
alert_differences() {
	local level total=0
	for level in "$1:device" "$1_zones:zone" "$1_regions:region"; do
		total=$((total + $(differences "SELECT ${level#*:}, during FROM fleet.${level%:*}" \
			"SELECT ${level#*:}, during FROM (SELECT DISTINCT ON (window_id) * FROM fleet.${level%:*}_alerts
				ORDER BY window_id, alert_id DESC) AS latest WHERE event <> 'retracted'")))
	done
	echo $total
}

# A first outage fills the session's caches.
buffers_for_one_outage() {
	buffers_touched <<SQL
$(change_device "$1" 1 true) SELECT FROM windowing.advance('fleet.$1');
$(change_device "$1" 1 false) SELECT FROM windowing.advance('fleet.$1');
$(change_device "$1" 2 true)
EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT windowing.advance('fleet.$1');
$(change_device "$1" 2 false) SELECT FROM windowing.advance('fleet.$1');
SQL
}

compare_alert_histories() {
	case $1 in
		setup) alerting_fleet old 10; alerting_fleet young 1 ;;
		ours) buffers_for_one_outage old ;;
		theirs) buffers_for_one_outage young ;;
		check) echo $(($(alert_differences old) + $(alert_differences young))) ;;
	esac
}

measure alert_history title="A pass in which one of $FLEET_DEVICES devices changes, with alerts on three levels" \
	against='a tenth of the history' target='<= 1.5' unit=buffers run=compare_alert_histories

# As commit_to_emit. Each outage opens a zone's window and its region's, and is ended before the next.
commit_to_alert() {
	sql <<SQL
SELECT windowing.alter_stream('fleet.old', every => '0') \\gset
CREATE TEMPORARY TABLE waits (waited interval);
SET statement_timeout = '5 min';
DO \$\$
DECLARE
	committed timestamptz;
	seen bigint;
BEGIN
	FOR tick IN 0 .. 1019 LOOP
		seen := (SELECT max(alert_id) FROM fleet.old_zones_alerts);
		$(change_device old "(tick / 2 * 7 % $FLEET_DEVICES)" 'tick % 2 = 0')
		committed := clock_timestamp();
		COMMIT;
		WHILE (SELECT max(alert_id) FROM fleet.old_zones_alerts) = seen LOOP
			PERFORM pg_sleep(0.0005);
		END LOOP;
		INSERT INTO waits SELECT clock_timestamp() - committed WHERE tick % 2 = 0 AND tick >= 20;
		PERFORM pg_sleep(random() / 100);
	END LOOP;
END \$\$;
SELECT windowing.alter_stream('fleet.old', every => NULL) \\gset
SELECT percentile_cont(0.99) WITHIN GROUP (ORDER BY extract(epoch FROM waited) * 1000) FROM waits;
SQL
}

measure_alert_latency() {
	case $1 in
		setup) alerting_fleet old 10 ;;
		ours) commit_to_alert ;;
		check) alert_differences old ;;
	esac
}

measure alert_latency form=alone runs=3 target='<= 50' run=measure_alert_latency \
	title="Commit to a zone's alert with \`every => '0'\`, 99th percentile"

# beating_fleet NAME DEVICES: the first few hundred fall silent a hundred a day, and the rest much later.
beating_fleet() {
	sql <<SQL
CREATE TABLE $1_beats (ts bigint, device int, zone int);
SELECT windowing.record('$1', '$1_beats', 'ts', '{device}', parents => '{zone}', time_unit => '1 day',
	silent_after => '1000 days', watermark_delay => '0', every => NULL, alerts => true);
INSERT INTO $1_beats SELECT least(i / $SILENT_DEVICES, 2 * $RUNS), i, i / 100 FROM generate_series(0, $2 - 1) AS i;
SELECT windowing.advance('$1');
SELECT windowing.create_rollup('$1_zones', '$1', '{zone}', alerts => true);
CREATE SEQUENCE $1_clock START 1001;
VACUUM (FREEZE, ANALYZE);
SQL
}

# One more device's row moves the clock. advance() with a time would also raise every key's watermark.
buffers_for_silence() {
	local beat="INSERT INTO $1_beats VALUES (nextval('$1_clock'), -1, -1);"
	buffers_touched <<SQL
$beat SELECT FROM windowing.advance('$1');
$beat EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT windowing.advance('$1');
SQL
}

# silence_differences NAME
silence_differences() {
	differences "SELECT device, during FROM $1_alerts" \
		"SELECT device, int8range(ts + 1000, NULL) FROM $1_beats WHERE ts + 1000 < (SELECT last_value FROM $1_clock)"
}

compare_silent_fleets() {
	case $1 in
		setup) beating_fleet ours "$FLEET_DEVICES"; beating_fleet theirs $((FLEET_DEVICES / 10 + 1)) ;;
		ours | theirs) buffers_for_silence "$1" ;;
		check) echo $(($(silence_differences ours) + $(silence_differences theirs))) ;;
	esac
}

measure alert_silence title="Noticing that $SILENT_DEVICES of $FLEET_DEVICES devices have fallen silent" \
	against='a tenth of the fleet' target='<= 1.5' unit=buffers run=compare_silent_fleets
