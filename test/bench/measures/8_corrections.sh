# shellcheck shell=bash disable=SC2153,SC2154,SC2016
#
# That a correction costs what it touches: neither the history nor the size of a window of sums.

SUMS='count(*) AS n, sum(v) AS total'
CORRECTED_ROWS=1000

# read_history TABLE ROWS SIZE AGGREGATES: the workload's first rows, with whole values and an index on the
# time. The stream TABLE_1 has read them.
read_history() {
	sql <<SQL
CREATE TABLE $1 AS SELECT ts, k, (v * 4)::int AS v FROM events ORDER BY ctid LIMIT $2;
CREATE INDEX ON $1 (ts);
VACUUM (FREEZE, ANALYZE) $1;
SELECT windowing.create_stream('$1_1', \$\$$(windowed "tumble(ts, '$3')" "$1" "$4")\$\$, every => NULL);
SELECT windowing.advance('$1_1');
SQL
}

# change_rows TABLE COUNT ASC|DESC: SQL that updates the oldest or the newest rows.
change_rows() {
	echo "UPDATE $1 SET v = v + 1000 WHERE ctid = ANY (ARRAY(SELECT ctid FROM $1 ORDER BY ts $3 LIMIT $2));"
}

# check_history TABLE SIZE AGGREGATES
check_history() {
	close_windows "$1_1"
	differences "TABLE $1_1" "$(AGGREGATES=$3 stock_tumble "$1" "$2")"
}

# A first correction fills the session's caches.
buffers_for_one_row() {
	sql <<SQL | LC_ALL=C awk '/"Shared (Hit|Read) Blocks"/ && ++seen <= 2 { total += $4 } END { print total }'
$(change_rows "$1" 1 ASC)
SELECT FROM windowing.advance('$1_1');
$(change_rows "$1" 1 ASC)
EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT windowing.advance('$1_1');
SQL
}

# compare_histories sums|extremes STEP
compare_histories() {
	local aggregates=$SUMS
	[[ $1 == sums ]] || aggregates='min(v) AS low, max(v) AS high'
	case $2 in
		setup)
			read_history ours "$ROWS" '1 min' "$aggregates"
			read_history theirs $((ROWS / 10 + 1)) '1 min' "$aggregates"
			;;
		ours | theirs) buffers_for_one_row "$2" ;;
		check) echo $(($(check_history ours '1 min' "$aggregates") + $(check_history theirs '1 min' "$aggregates"))) ;;
	esac
}

measure correct_one_sum title='Correcting one old row of counts and sums' \
	against='a tenth of the history' target='<= 1.5' unit=buffers run='compare_histories sums'
measure correct_one_max title='The same for `min` and `max`' \
	against='a tenth of the history' target='<= 1.5' unit=buffers run='compare_histories extremes'

# mean_time_of_call CALL SQL: each call comes after that SQL. One more warms the session.
mean_time_of_call() {
	local i
	for ((i = 0; i <= SMALL_PASSES; i++)); do
		echo "$2"
		((i == 0)) || printf '%s\n' '\timing on'
		printf '%s\n' "SELECT windowing.$1;" '\timing off'
	done | timed | LC_ALL=C awk "{ print \$1 / $SMALL_PASSES }"
}

compare_corrected_windows() {
	case $1 in
		setup)
			read_history ours "$ROWS" '1 day' "$SUMS"
			read_history theirs "$ROWS" '1 min' "$SUMS"
			;;
		ours | theirs) mean_time_of_call "advance('$1_1')" "$(change_rows "$1" $CORRECTED_ROWS DESC)" ;;
		check) echo $(($(check_history ours '1 day' "$SUMS") + $(check_history theirs '1 min' "$SUMS"))) ;;
	esac
}

measure correct_day title='Correcting 1,000 recent rows of counts and sums, 1-day windows' \
	against='1-minute windows' target='<= 2' rows=$CORRECTED_ROWS run=compare_corrected_windows

OLD_MINUTE="$START + interval '1 min'"

# compare_with_repair sums|all STEP: both sides have the same rows of the result to write.
compare_with_repair() {
	local aggregates=$SUMS rows="FROM ours WHERE ts >= $OLD_MINUTE ORDER BY ts LIMIT $CORRECTED_ROWS"
	[[ $1 == sums ]] || aggregates=$AGGREGATES
	case $2 in
		setup) read_history ours "$ROWS" '1 min' "$aggregates" ;;
		ours)
			mean_time_of_call "advance('ours_1')" \
				"UPDATE ours SET v = v + 1000 WHERE ctid = ANY (ARRAY(SELECT ctid $rows));"
			;;
		theirs)
			mean_time_of_call "repair('ours_1', $OLD_MINUTE, $OLD_MINUTE + interval '1 min')" \
				"UPDATE ours_1 SET n = 0 WHERE lower(during) = $OLD_MINUTE AND k IN (SELECT k $rows);"
			;;
		check) check_history ours '1 min' "$aggregates" ;;
	esac
}

measure correct_minute_sum title='Correcting 1,000 rows of one old minute, counts and sums' \
	against='`repair` of that minute' target='<= 0.5' rows=$CORRECTED_ROWS run='compare_with_repair sums'
measure correct_minute_all title='The same with `avg`, `min` and `max` too' \
	against='`repair` of that minute' target='<= 0.5' rows=$CORRECTED_ROWS run='compare_with_repair all'
