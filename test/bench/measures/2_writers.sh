# shellcheck shell=bash disable=SC2154,SC2016
#
# What a stream costs those who write to its source. Our side writes to "ours", theirs to "theirs".

check_writer() { stream_differences ours_1 theirs '1 min'; }

timed_copy() {
	timed <<SQL
\\timing on
$(copy_batches "$1")
SQL
}

compare_copy() {
	case $1 in
		ours) fresh_source ours 1; timed_copy ours ;;
		theirs) fresh_source theirs 0; timed_copy theirs ;;
		check) check_writer ;;
	esac
}

measure copy title='COPY in batches of 10,000' against='a plain table' target='<= 1.25' \
	variants='<= 1.25' chart='COPY / a plain table' run=compare_copy

# added_to_copy TABLE STREAMS: batches go to it and to a plain table in turn, as the difference is small.
added_to_copy() {
	local file
	fresh_source plain 0
	fresh_source "$1" "$2"
	for file in "${batches[@]}"; do
		printf '%s\n' '\timing on' "COPY $1 FROM '$file';" "COPY plain FROM '$file';"
	done | LC_ALL=C sql |
		LC_ALL=C awk '$1 == "Time:" { total += n++ % 2 ? -$2 : $2 } END { printf "%.3f\n", total }'
}

compare_five() {
	local i total=0
	case $1 in
		ours) added_to_copy ours 5 ;;
		theirs) added_to_copy theirs 1 ;;
		check)
			for i in {1..5}; do total=$((total + $(stream_differences "ours_$i" theirs '1 min'))); done
			echo "$total"
			;;
	esac
}

measure copy_five title='What five streams add to COPY' against='what one adds' target='<= 5' \
	run=compare_five

# wal_per_row TABLE [STATEMENT]
wal_per_row() {
	sql <<SQL | tail -n 1
SELECT pg_current_wal_insert_lsn() AS before \\gset
$(copy_batches "$1")
${2-}
SELECT (pg_current_wal_insert_lsn() - :'before') / $ROWS;
SQL
}

compare_wal() {
	case $1 in
		ours) fresh_source ours 1; wal_per_row ours "SELECT windowing.advance('ours_1', 'infinity');" ;;
		theirs) fresh_source theirs 0; wal_per_row theirs ;;
		check) check_writer ;;
	esac
}

measure wal title='WAL of COPY and a pass' against='COPY to a plain table' unit='bytes a row' \
	run=compare_wal

# insert_rate TABLE: the seed gives both sides the same rows.
insert_rate() {
	cat >"$sandbox/insert.pgbench" <<SQL
\\set i :i + 1
\\set ms :i - random(0, 4999)
\\set key random(0, $KEYS - 1)
\\set value random(0, 3999) / 4.0
INSERT INTO $1 VALUES ($START + :ms * interval '1 ms', :key, :value);
SQL
	LC_ALL=C pgbench --no-vacuum --protocol=prepared --random-seed=1 --define i=0 \
		--transactions=$((ROWS / 40 + 1)) --file="$sandbox/insert.pgbench" 2>"$sandbox/pgbench.log" |
		awk '$1 == "tps" { print $3 }' || { cat "$sandbox/pgbench.log" >&2 && false; }
}

# compare_inserts EVERY THEIR_STREAMS STEP
compare_inserts() {
	case $3 in
		ours) fresh_source ours 1 "every => $1"; insert_rate ours ;;
		theirs) fresh_source theirs "$2"; insert_rate theirs ;;
		check) check_writer ;;
	esac
}

measure insert title='Single-row inserts (pgbench)' against='a plain table' unit='a second' \
	target='>= 0.85' run='compare_inserts NULL 0'
measure insert_worker title='The same, with the worker running a pass each second' \
	against='`every => NULL`' unit='a second' run="compare_inserts '1s' 1"
measure insert_wake title="The same, with \`every => '0'\`" against='`every => NULL`' \
	unit='a second' run="compare_inserts '0' 1"
