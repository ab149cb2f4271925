# shellcheck shell=bash disable=SC2154,SC2016
#
# What passes cost, and that the cost follows the rows read: not the windows' size, number or overlap.

SMALL_PASSES=20
SMALL_PASS_ROWS=1000
OPEN_WINDOWS=$(((ROWS + 1) / 2))

# loaded_source TABLE WINDOW [OPTIONS]: the workload's rows, which the stream TABLE_1 has yet to read.
loaded_source() {
	fresh_source "$1" 0
	{ new_stream "$1_1" "$@" && copy_batches "$1"; } | sql >/dev/null
}

# timed_pass STREAM [UP_TO]
timed_pass() {
	timed <<SQL
LOAD 'windowing';
\\timing on
SELECT windowing.advance('$1'${2:+, $2});
SQL
}

compare_pass() {
	case $1 in
		ours) loaded_source ours "tumble(ts, '1 min')"; timed_pass ours_1 "'infinity'" ;;
		theirs) timed_query "$(theirs_tumble)" ;;
		check) stream_differences ours_1 events '1 min' ;;
	esac
}

measure pass title='A pass over all rows, emission included' against='`GROUP BY date_bin`' \
	target='<= 0.22' variants='<= 0.22' chart='A pass / GROUP BY date_bin' run=compare_pass

# One row in a hundred has this state.
RARE='v >= 990'

MEASUREMENTS='time_weighted_avg(v)::float4, last_known(v)'

# stream_of_kind KIND: SQL for the stream ours_1.
stream_of_kind() {
	case $1 in
		tumble) new_stream ours_1 ours "tumble(ts, '1 min')" ;;
		session) new_stream ours_1 ours "session(ts, '3 s')" ;;
		state) new_stream ours_1 ours "state_window(ts, $RARE)" ;;
		count) new_stream ours_1 ours "count_window(100, order_by => ts)" ;;
		sliding) new_stream ours_1 ours "slidingwindow(ts, '1 min')" ;;
		measured) AGGREGATES=$MEASUREMENTS new_stream ours_1 ours "tumble(ts, '1 min')" ;;
		recording)
			echo "SELECT windowing.record('ours_1', 'ours', 'ts', '{$keys}', '$RARE', every => NULL);
				SELECT windowing.advance('ours_1');"
			;;
	esac
}

# The runs of the table "theirs", which has its rows in the order of their arrival.
stock_runs() {
	echo "SELECT tstzrange(min(ts), lead(min(ts)) OVER (PARTITION BY $keys ORDER BY number)) AS during,
			$keys, $AGGREGATES, bool_and(rare) AS rare
		FROM (SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY $keys ORDER BY ts) AS number
			  FROM (SELECT *, rare <> lag(rare) OVER (PARTITION BY $keys ORDER BY ts) AS starts
					FROM (SELECT *, first_value($RARE) OVER (PARTITION BY $keys, ts ORDER BY ctid DESC) AS rare
						  FROM theirs) AS states) AS marked) AS numbered
		GROUP BY $keys, number"
}

# And its whole counts.
stock_counts() {
	echo "SELECT int8range(number * 100, number * 100 + 100), $keys, $AGGREGATES
		FROM (SELECT *, (row_number() OVER (PARTITION BY $keys ORDER BY ts, ctid) - 1) / 100 AS number
			  FROM theirs) AS numbered
		GROUP BY $keys, number HAVING count(*) = 100"
}

# check_kind KIND: compares ours_1 with stock SQL.
check_kind() {
	local select="SELECT during, $keys, n, total, mean, low, high FROM"
	case $1 in
		state) differences "$select ours_1" "$select ($(stock_runs)) AS runs WHERE NOT upper_inf(during)" ;;
		count) differences "$select ours_1" "$(stock_counts)" ;;
		measured) differences "TABLE ours_1" "$(windowed "tumble(ts, '1 min')" theirs "$MEASUREMENTS")" ;;
		sliding) check_sliding ours '1 min' ;;
		recording)
			differences "SELECT during, $keys FROM ours_1" \
				"SELECT during, $keys FROM ($(stock_runs)) AS runs WHERE rare"
			;;
		*) differences "$select ours_1" "WITH events AS (TABLE theirs) $("theirs_$1")" ;;
	esac
}

# compare_ten KIND STEP: the older half of the workload, with a pass after each tenth of that.
compare_ten() {
	local i count=$(((${#batches[@]} + 1) / 2))
	case $2 in
		ours)
			fresh_source ours 0
			stream_of_kind "$1" | sql >/dev/null
			for ((i = 0; i < count; i++)); do
				echo "COPY ours FROM '${batches[i]}';"
				(((i + 1) * 10 / count == i * 10 / count)) ||
					printf '%s\n' '\timing on' "SELECT windowing.advance('ours_1');" '\timing off'
			done | timed
			;;
		setup)
			fresh_source theirs 0
			for ((i = 0; i < count; i++)); do echo "COPY theirs FROM '${batches[i]}';"; done | sql
			sql --command "VACUUM (FREEZE, ANALYZE) theirs"
			;;
		theirs) timed_query "$(stock_tumble theirs '1 min')" ;;
		check) close_windows ours_1; check_kind "$1" ;;
	esac
}

measure ten_tumble title='Ten passes over half of the rows, `tumble`' against='`GROUP BY date_bin`, once' \
	target='<= 0.45' variants='<= 0.45' rows=$((ROWS / 2)) run='compare_ten tumble'
measure ten_session title='The same for `session` of 3 s' against='`GROUP BY date_bin`, once' \
	target='<= 0.8' variants='<= 0.8' rows=$((ROWS / 2)) run='compare_ten session'

# measure_ten KIND TITLE TARGET
measure_ten() {
	measure "ten_$1" title="The same for $2" against='`GROUP BY date_bin`, once' target="<= $3" \
		rows=$((ROWS / 2)) run="compare_ten $1"
}

measure_ten state '`state_window`, with 1% of rows in another state' 1.5
measure_ten recording 'a recording, with 1% of rows active' 2
measure_ten count '`count_window` of 100, ordered' 1.5
measure ten_measured title='The same for `tumble` with `time_weighted_avg` and `last_known`' \
	against='`GROUP BY date_bin`, once' rows=$((ROWS / 2)) run='compare_ten measured'
measure_ten sliding '`slidingwindow` of 1 min, with a result for each row' 12

compare_total() {
	case $1 in
		both)
			fresh_source ours 1
			fresh_source theirs 0
			{
				after_ten="SELECT windowing.advance('ours_1');" copy_in_turn ours theirs
				printf '%s\n' '\echo table ours' "SELECT windowing.advance('ours_1', 'infinity');"
			} | timed_by_table
			;;
		check) check_writer ;;
	esac
}

measure total title='COPY and all passes, one every 10 batches' against='COPY to a plain table' \
	target='<= 1.2' variants='<= 1.2' chart='COPY and all passes / COPY' paired=yes \
	run=compare_total

# small_passes TABLE [KEY]: the mean time of a pass over the next rows. One more warms the session.
small_passes() {
	local i first
	first=$(sql --command "SELECT 5000 + count(*) FROM $1")
	for ((i = 0; i <= SMALL_PASSES; i++)); do
		echo "INSERT INTO $1 $(make_rows $((first + i * SMALL_PASS_ROWS)) $SMALL_PASS_ROWS "${2-}");"
		((i == 0)) || printf '%s\n' '\timing on'
		printf '%s\n' "SELECT windowing.advance('$1_1');" '\timing off'
	done | timed | LC_ALL=C awk "{ print \$1 / $SMALL_PASSES }"
}

# check_both OUR_SIZE THEIR_SIZE: each side has rows of its own, so each is compared with stock SQL.
check_both() {
	local ours theirs
	ours=$(stream_differences ours_1 ours "$1")
	theirs=$(stream_differences theirs_1 theirs "$2")
	echo $((ours + theirs))
}

compare_window_sizes() {
	case $1 in
		setup)
			loaded_source ours "tumble(ts, '1 day')"
			loaded_source theirs "tumble(ts, '1 min')"
			sql --command "SELECT windowing.advance('ours_1'), windowing.advance('theirs_1')"
			;;
		ours | theirs) small_passes "$1" ;;
		check) check_both '1 day' '1 min' ;;
	esac
}

measure day title='A pass over 1,000 rows, 1-day windows' against='1-minute windows' \
	target='<= 1.3' rows=$SMALL_PASS_ROWS run=compare_window_sizes

# open_windows TABLE COUNT: opens that many, for keys that the workload does not have.
open_windows() {
	fresh_source "$1" 0
	sql <<SQL
$(new_stream "$1_1" "$1" "tumble(ts, '1 day')")
INSERT INTO $1 $(make_rows 5000 "$2" "$KEYS + i");
SELECT windowing.advance('$1_1');
SQL
}

compare_open_windows() {
	case $1 in
		setup) open_windows ours "$OPEN_WINDOWS"; open_windows theirs 1000 ;;
		ours | theirs) small_passes "$1" ;;
		check) check_both '1 day' '1 day' ;;
	esac
}

measure open title="The same, with $OPEN_WINDOWS other windows open" against='1,000 open' \
	target='<= 3' rows=$SMALL_PASS_ROWS run=compare_open_windows

# sliding_source TABLE LOOKBACK: ten keys, which have had a tenth of the workload's rows.
sliding_source() {
	fresh_source "$1" 0
	sql <<SQL
$(new_stream "$1_1" "$1" "slidingwindow(ts, '$2')")
INSERT INTO $1 $(make_rows 5000 $((ROWS / 10 + 1)) "i % 10");
SELECT windowing.advance('$1_1');
SQL
}

# check_sliding TABLE LOOKBACK: stock SQL is slow at this, so it checks the last windows of one key.
check_sliding() {
	local last="SELECT DISTINCT ts AS t FROM $1 WHERE k = 0 ORDER BY 1 DESC LIMIT 500"
	differences "SELECT during, n, total, mean, low, high FROM $1_1 WHERE k = 0 AND upper(during) IN ($last)" \
		"SELECT tstzrange(t - interval '$2', t, '[]'), $AGGREGATES
		 FROM ($last) AS ends JOIN $1 ON k = 0 AND ts BETWEEN t - interval '$2' AND t GROUP BY t"
}

compare_lookbacks() {
	case $1 in
		setup) sliding_source ours '100 s'; sliding_source theirs '1 s' ;;
		ours | theirs) small_passes "$1" 'i % 10' ;;
		check) echo $(($(check_sliding ours '100 s') + $(check_sliding theirs '1 s'))) ;;
	esac
}

measure lookback title='A pass over 1,000 rows of 10 keys, `slidingwindow` of 100 s' against='of 1 s' \
	run=compare_lookbacks

# hop_pass TABLE COUNT: the long delay keeps every window open, so the pass emits nothing.
hop_pass() {
	loaded_source "$1" "hop(ts, '1 min', '$2 min')" "every => NULL, watermark_delay => '30 days'"
	timed_pass "$1_1"
}

# check_hop TABLE COUNT: stock SQL would copy each row COUNT times, so it checks one key.
check_hop() {
	local condition="k = (SELECT min(k) FROM events)"
	close_windows "$1_1"
	differences "SELECT during, k, n, total, mean, low, high FROM $1_1 WHERE $condition" \
		"$(stock_hop "(SELECT * FROM $1 WHERE $condition)" "$2")"
}

compare_overlaps() {
	local ours theirs
	case $1 in
		ours) hop_pass ours 1000 ;;
		theirs) hop_pass theirs 10 ;;
		check)
			ours=$(check_hop ours 1000)
			theirs=$(check_hop theirs 10)
			echo $((ours + theirs))
			;;
	esac
}

measure overlap title='A pass, `hop` with 1,000 windows a row, emission aside' \
	against='10 windows a row' target='<= 1.5' run=compare_overlaps
