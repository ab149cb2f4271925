# shellcheck shell=bash
#
# The benchmark's rows, its queries in both forms, and the tools that the measures share.
#
# Values are multiples of 1/4, so that float sums are exact in any order and results can be compared
# for equality. Every query has the columns during, the keys, then the aggregates.

# The variables pass between this file, test/bench/run and the measures.
# shellcheck disable=SC2034,SC2154

ALL_VARIANTS=(int text two_keys numeric)
START="timestamptz '2024-01-01 00:00+00'"
AGGREGATES='count(*) AS n, sum(v) AS total, avg(v) AS mean, min(v) AS low, max(v) AS high'
BATCH_ROWS=10000

# use_variant NAME: sets the names of the keys, and how the columns are made from "key" and "value".
use_variant() {
	keys=k
	case $1 in
		int) columns='key AS k, value::float8 AS v' ;;
		text) columns="'customer-' || key AS k, value::float8 AS v" ;;
		two_keys) keys='k, k2' columns='key / 10 AS k, key % 10 AS k2, value::float8 AS v' ;;
		numeric) columns='key AS k, value::numeric(12, 2) AS v' ;;
		*) die "no variant is called \"$1\": ${ALL_VARIANTS[*]}" ;;
	esac
}

# make_rows FIRST COUNT [KEY]: a SELECT of the rows with those numbers. KEY may use the number, i.
make_rows() {
	echo "SELECT ts, $columns
		FROM (SELECT $START + (i - floor(random() * 5000)) * interval '1 ms' AS ts,
					 (${3:-floor(random() * $KEYS)})::int AS key, floor(random() * 4000) / 4 AS value
			  FROM generate_series($1, $1 + $2 - 1) AS i) AS made"
}

# Fills public.events, and writes its rows to the files in $batches for COPY.
load_workload() {
	local folder=$sandbox/batches
	sql >/dev/null <<SQL
DROP SCHEMA IF EXISTS bench CASCADE;
DROP TABLE IF EXISTS public.events;
SELECT setseed(0.5);
CREATE TABLE public.events AS $(make_rows 0 "$ROWS");
VACUUM (FREEZE, ANALYZE) public.events;
CHECKPOINT;
SQL
	rm -rf "$folder"
	"${as_server[@]}" mkdir "$folder"
	sql --command "COPY public.events TO STDOUT" |
		"${as_server[@]}" split --lines=$BATCH_ROWS --suffix-length=5 -d - "$folder/"
	batches=("$folder"/*)
}

# windowed WINDOW TABLE [AGGREGATES]
windowed() {
	echo "SELECT $1 AS during, $keys, ${3:-$AGGREGATES} FROM $2 GROUP BY during, $keys"
}

# stock_tumble TABLE SIZE
stock_tumble() {
	echo "SELECT tstzrange(start, start + interval '$2') AS during, $keys, $AGGREGATES
		FROM (SELECT date_bin('$2', ts, $START) AS start, * FROM $1) AS binned
		GROUP BY start, $keys"
}

# stock_hop TABLE COUNT: windows of COUNT minutes, one starting every minute.
stock_hop() {
	echo "SELECT tstzrange(start, start + interval '$2 min') AS during, $keys, $AGGREGATES
		FROM (SELECT date_bin('1 min', ts, $START) - back * interval '1 min' AS start, e.*
			  FROM $1 AS e, generate_series(0, $2 - 1) AS back) AS copied
		GROUP BY start, $keys"
}

# new_stream NAME TABLE WINDOW [OPTIONS]: SQL for a stream that has had its first pass.
new_stream() {
	echo "SELECT windowing.create_stream('$1', \$\$$(windowed "$3" "$2")\$\$, ${4:-every => NULL});
		SELECT windowing.advance('$1');"
}

# fresh_source TABLE STREAMS [OPTIONS]: an empty table like events, in place of an earlier one, with
# that many streams of 1-minute windows: TABLE_1 and so on.
fresh_source() {
	local i
	{
		echo "SELECT windowing.drop_stream(stream::text) FROM windowing.streams
			  WHERE stream::text LIKE '$1\\_%';
			  DROP TABLE IF EXISTS $1; CREATE TABLE $1 (LIKE events);"
		for ((i = 1; i <= $2; i++)); do new_stream "$1_$i" "$1" "tumble(ts, '1 min')" "${3-}"; done
		echo "CHECKPOINT;"
	} | sql >/dev/null
}

# copy_batches TABLE: SQL that loads the workload.
copy_batches() {
	local file
	for file in "${batches[@]}"; do echo "COPY $1 FROM '$file';"; done
}

# copy_in_turn TABLE...: the same for several tables, a batch to each in turn, for timed_by_table.
# After every ten batches, $after_ten is run as part of the first table's work.
copy_in_turn() {
	local i table
	for i in "${!batches[@]}"; do
		for table; do
			printf '%s\n' "\\echo table $table" "COPY $table FROM '${batches[i]}';"
			if [[ $table == "$1" ]] && (((i + 1) % 10 == 0)); then echo "${after_ten-}"; fi
		done
	done
}

# Runs the SQL on standard input, and prints the milliseconds for each table that it has echoed.
timed_by_table() {
	LC_ALL=C sql --output /dev/null --command '\timing on' --file - | LC_ALL=C awk '
		$1 == "table" { if (!($2 in place)) place[$2] = ++count; at = place[$2] }
		$1 == "Time:" { total[at] += $2 }
		END { for (i = 1; i <= count; i++) printf "%.3f%s", total[i], i < count ? " " : "\n" }'
}

# Runs the SQL on standard input, and prints the milliseconds spent while \timing was on.
timed() {
	LC_ALL=C sql --output /dev/null |
		LC_ALL=C awk '$1 == "Time:" { total += $2 } END { printf "%.3f\n", total }'
}

# timed_query SELECT [SQL]: EXPLAIN makes every column of every row, and sends none of them.
timed_query() {
	timed <<SQL
${2-}
LOAD 'windowing';
\\timing on
EXPLAIN (ANALYZE, TIMING OFF) $1;
SQL
}

# differences SELECT SELECT: the number of rows that only one has. Two empty results do not agree.
differences() {
	sql <<SQL
WITH a AS ($1), b AS ($2)
SELECT count(*) + (NOT EXISTS (TABLE b))::int
FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) AS unmatched;
SQL
}

close_windows() { sql --command "SELECT windowing.advance('$1', 'infinity')" >/dev/null; }

# stream_differences STREAM TABLE SIZE: compares a tumbling stream with stock SQL on the table.
stream_differences() {
	close_windows "$1"
	differences "SELECT during, $keys, n, total, mean, low, high FROM $1" "$(stock_tumble "$2" "$3")"
}
