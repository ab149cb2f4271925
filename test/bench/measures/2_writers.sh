# shellcheck shell=bash disable=SC2154,SC2016
#
# What a stream costs those who write to its source. Our side writes to "ours", theirs to "theirs".
#
# The differences are small beside a machine's moods, so the sides take turns within each run.

check_writer() { stream_differences ours_1 theirs '1 min'; }

compare_copy() {
	case $1 in
		both) fresh_source ours 1; fresh_source theirs 0; copy_in_turn ours theirs | timed_by_table ;;
		check) check_writer ;;
	esac
}

measure copy title='COPY in batches of 10,000' against='a plain table' target='<= 1.1' \
	variants='<= 1.1' chart='COPY / a plain table' paired=yes run=compare_copy

compare_five() {
	local i total=0
	case $1 in
		both)
			fresh_source ours 5
			fresh_source theirs 1
			fresh_source plain 0
			copy_in_turn ours theirs plain | timed_by_table | LC_ALL=C awk '{ print $1 - $3, $2 - $3 }'
			;;
		check)
			for i in {1..5}; do total=$((total + $(stream_differences "ours_$i" plain '1 min'))); done
			echo "$total"
			;;
	esac
}

measure copy_five title='What five streams add to COPY' against='what one adds' target='<= 5' \
	paired=yes run=compare_five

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

measure wal title='WAL of COPY and a pass' against='COPY to a plain table' unit='bytes a row' runs=1 \
	run=compare_wal

# Keeps pgbench's backend on pgbench's core. Across cores, waking each other would take them longer
# than an insert does, and hide its cost.
pin_backend() {
	local pid try
	for ((try = 0; try < 50; try++)); do
		pid=$(sql --command "SELECT pid FROM pg_stat_activity
							 WHERE query LIKE 'INSERT INTO%' AND application_name = 'pgbench'")
		[[ -z $pid ]] || break
	done
	"${as_server[@]}" taskset --cpu-list --pid "$1" "$pid" &>/dev/null || true
}

# Each transaction inserts into one of the two tables, at random. Prints their inserts a second.
insert_rates() {
	local core table
	core=$(LC_ALL=C taskset --cpu-list --pid $$ | grep -oE '[0-9]+$')
	for table in ours theirs; do
		cat >"$sandbox/$table.pgbench" <<SQL
\\set i :i + 1
\\set ms :i - random(0, 4999)
\\set key random(0, $KEYS - 1)
\\set value random(0, 3999) / 4.0
INSERT INTO $table VALUES ($START + :ms * interval '1 ms', :key, :value);
SQL
	done
	rm -f "$sandbox"/latencies.*
	pin_backend "$core" &
	quietly taskset --cpu-list "$core" pgbench --no-vacuum --protocol=prepared --random-seed=1 \
		--define i=0 --transactions=$((ROWS / 10 + 100)) --file="$sandbox/"{ours,theirs}.pgbench \
		--log --log-prefix="$sandbox/latencies"

	# A line has the microseconds in its third field, and the script's number in its fourth.
	LC_ALL=C awk '{ n[$4]++; spent[$4] += $3 }
		END { print n[0] / spent[0] * 1e6, n[1] / spent[1] * 1e6 }' "$sandbox"/latencies.*
}

# compare_inserts EVERY THEIR_STREAMS STEP
compare_inserts() {
	case $3 in
		both) fresh_source ours 1 "every => $1"; fresh_source theirs "$2"; insert_rates ;;
		check) stream_differences ours_1 ours '1 min' ;;
	esac
}

measure insert title='Single-row inserts (pgbench)' against='a plain table' unit='a second' \
	target='>= 0.9' paired=yes run='compare_inserts NULL 0'
measure insert_worker title='The same, with the worker running a pass each second' \
	against='no worker' unit='a second' paired=yes run="compare_inserts '1s' 1"
measure insert_wake title="The same, with \`every => '0'\`" against='no worker' unit='a second' \
	paired=yes run="compare_inserts '0' 1"

# write_in_turn STATEMENT CONDITION: runs it on both sides, as "%s", 1,000 pages at a time. The tables
# have the workload, and a column that the stream does not read.
write_in_turn() {
	local table page pages
	fresh_source ours 1 "on_late => 'apply', every => NULL"
	fresh_source theirs 0
	pages=$(sql <<SQL | tail -n 1
ALTER TABLE ours ADD note int;
ALTER TABLE theirs ADD note int;
INSERT INTO ours SELECT *, 0 FROM events;
INSERT INTO theirs SELECT *, 0 FROM events;
SELECT windowing.advance('ours_1');
VACUUM ours, theirs;
CHECKPOINT;
SELECT pg_relation_size('ours') / current_setting('block_size')::int;
SQL
	)
	for ((page = 0; page < pages; page += 1000)); do
		for table in ours theirs; do
			printf '%s\n' "\\echo table $table" "${1//%s/$table} WHERE $2 AND ctid >= '($page, 0)'
				AND ctid < '($((page + 1000 < pages ? page + 1000 : pages)), 0)';"
		done
	done | timed_by_table
}

# compare_change KIND STEP
compare_change() {
	case $1.$2 in
		unread.both) write_in_turn 'UPDATE %s SET note = 1' 'note = 0' ;;
		update.both) write_in_turn 'UPDATE %s SET v = v + 1' true ;;
		purge.both) write_in_turn 'DELETE FROM %s' "ts < $START + $ROWS / 2 * interval '1 ms'" ;;
		purge.check) stream_differences ours_1 events '1 min' ;;
		*.check) check_writer ;;
	esac
}

measure update_unread title='UPDATE of a column that the query does not read' against='a plain table' \
	target='<= 1.15' paired=yes run='compare_change unread'
measure update_read title='UPDATE of one that it reads' against='a plain table' target='<= 1.4' \
	paired=yes run='compare_change update'
measure purge title='A purge by DELETE of the older half' against='a plain table' target='<= 1.3' \
	rows=$((ROWS / 2)) paired=yes run='compare_change purge'
