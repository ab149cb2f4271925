# shellcheck shell=bash disable=SC2154,SC2016
#
# Ten times the rows, or ten times the keys. Our side has the larger table, "more".

# scaled_tables rows|keys
scaled_tables() {
	local larger
	if [[ $1 == rows ]]; then
		larger=$(make_rows 0 $((ROWS * 10)))
	else
		larger=$(make_rows 0 "$ROWS" "floor(random() * $KEYS * 10)")
	fi
	sql --command "CREATE TABLE more AS $larger" --command "VACUUM (FREEZE, ANALYZE) more" \
		--command "CHECKPOINT"
}

# A few keys are checked, as stock SQL would take minutes for all.
SOME='WHERE k < 10'

# compare_scaled_query rows|keys KIND STEP
compare_scaled_query() {
	local query stock
	query=$("ours_$2")
	stock=$("theirs_$2")
	case $3 in
		setup) scaled_tables "$1" ;;
		ours) timed_query "${query/events/more}" ;;
		theirs) timed_query "$query" ;;
		check) differences "SELECT * FROM (${query/events/more} OFFSET 0) AS windows $SOME" \
			"${stock/events/(SELECT * FROM more $SOME) AS some_keys}" ;;
	esac
}

# pass_over TABLE ROWS
pass_over() {
	fresh_source "$1" 1
	sql --command "INSERT INTO $1 TABLE $2"
	timed_pass "$1_1" "'infinity'"
}

compare_scaled_pass() {
	case $2 in
		setup) scaled_tables "$1" ;;
		ours) pass_over ours more ;;
		theirs) pass_over theirs events ;;
		check) stream_differences ours_1 more '1 min' ;;
	esac
}

for scaled in rows keys; do
	for kind in tumble session; do
		measure "ten_${scaled}_$kind" title="Query, \`$kind\`, ten times the $scaled" \
			against='the workload' target='<= 12' runs=3 run="compare_scaled_query $scaled $kind"
	done
	measure "ten_${scaled}_pass" title="A pass, ten times the $scaled" against='the workload' \
		target='<= 12' runs=3 run="compare_scaled_pass $scaled"
done
