# shellcheck shell=bash disable=SC2154,SC2016
#
# Roll-ups on ROWS spans: devices in zones of 100 and in 10 regions, each changing once a day for 20
# days. The recordings take long to fill, so the measures share them, in the schema "fleet".

FLEET_DAYS=20
FLEET_DEVICES=$(((ROWS + FLEET_DAYS - 1) / FLEET_DAYS))
FLEET_ZONES=$(((FLEET_DEVICES + 99) / 100))
QUORUM=50

# record_fleet NAME FIRST_DAY: the recording NAME from that day on, and its roll-up NAME_zones.
record_fleet() {
	local day
	[[ -z $(sql --command "SELECT to_regclass('fleet.$1')") ]] || return 0
	{
		echo "CREATE SCHEMA IF NOT EXISTS fleet;
			CREATE TABLE fleet.$1_events (ts timestamptz, device int, zone int, region int, down bool);
			SELECT windowing.record('fleet.$1', 'fleet.$1_events', 'ts', '{device}', 'down',
				parents => '{zone, region}', every => NULL);
			SELECT windowing.create_rollup('fleet.$1_zones', 'fleet.$1', '{zone}',
				'active_count >= $QUORUM');"
		for ((day = $2; day < FLEET_DAYS; day++)); do
			echo "SELECT setseed($day / 100.0);
				INSERT INTO fleet.$1_events
				SELECT $START + ($day + random()) * interval '24 h', i, i % $FLEET_ZONES,
					i % $FLEET_ZONES % 10, ($day + i / $FLEET_ZONES) % 2 = 0
				FROM generate_series(0, $FLEET_DEVICES - 1) AS i ORDER BY 1;
				SELECT windowing.advance('fleet.$1');"
		done
		echo "VACUUM (FREEZE, ANALYZE) fleet.$1_spans; CHECKPOINT;"
	} | sql >/dev/null
}

# The quickest plain SQL that we know for a quorum: it reads only the active spans, sorts once, and
# keeps only the changes that cross the quorum. Starts sort before ends, so a hand-over is no crossing.
stock_quorum() {
	echo "SELECT zone, tstzrange(t, until) AS during
		FROM (SELECT *, lead(t) OVER (PARTITION BY zone ORDER BY t, change DESC) AS until
			  FROM (SELECT *, sum(change) OVER (PARTITION BY zone ORDER BY t, change DESC
												ROWS UNBOUNDED PRECEDING) AS running
					FROM (SELECT zone, lower(during) AS t, 1 AS change
						  FROM fleet.long_spans WHERE is_active
						  UNION ALL
						  SELECT zone, upper(during), -1
						  FROM fleet.long_spans WHERE is_active AND NOT upper_inf(during)
						 ) AS changes) AS summed
			  WHERE running = $QUORUM - (change < 0)::int) AS crossings
		WHERE change = 1 AND t IS DISTINCT FROM until"
}

# warm_query SELECT: as timed_query, in a session that has run it once. A short query would otherwise
# be timed mostly on the new session's empty caches.
warm_query() { timed_query "$1" "EXPLAIN (ANALYZE, TIMING OFF) $1;"; }

ALL_ZONES='SELECT zone, during FROM fleet.long_zones'

compare_rollup() {
	case $1 in
		setup) record_fleet long 0 ;;
		ours) timed_query "$ALL_ZONES" ;;
		theirs) timed_query "$(stock_quorum)" ;;
		check) differences "$ALL_ZONES" "$(stock_quorum)" ;;
	esac
}

measure rollup title="Roll-up of $FLEET_DEVICES devices into $FLEET_ZONES zones, by a quorum" \
	against='+1/-1 and a running sum' target='<= 0.333' \
	chart='Roll-up / a running sum' run=compare_rollup

compare_rollup_key() {
	case $1 in
		setup) record_fleet long 0 ;;
		ours) warm_query "$ALL_ZONES WHERE zone = 0" ;;
		theirs) warm_query "$ALL_ZONES" ;;
		check) differences "$ALL_ZONES WHERE zone = 0" "$(stock_quorum) AND zone = 0" ;;
	esac
}

measure rollup_key title='The roll-up of one zone' against='all zones' target='<= 0.01' \
	run=compare_rollup_key

# last_day RECORDING
last_day() {
	echo "SELECT zone, during FROM fleet.$1_zones(tstzrange(
		$START + $((FLEET_DAYS - 1)) * interval '24 h', $START + $FLEET_DAYS * interval '24 h'))"
}

compare_rollup_day() {
	case $1 in
		setup) record_fleet long 0; record_fleet short $((FLEET_DAYS * 9 / 10)) ;;
		ours) warm_query "$(last_day long)" ;;
		theirs) warm_query "$(last_day short)" ;;
		check) differences "$(last_day long)" "$(last_day short)" ;;
	esac
}

measure rollup_day title="The roll-up of one day, in $FLEET_DAYS days of history" \
	against='in a tenth of that history' target='<= 1.5' rows=$((2 * FLEET_DEVICES)) \
	run=compare_rollup_day
