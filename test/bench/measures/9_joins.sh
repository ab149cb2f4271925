# shellcheck shell=bash disable=SC2154,SC2016
#
# A join on time: orders, and the items that come within a few seconds of each. A quarter of the rows are orders.

JOIN_PASS_ROWS=100000
JOIN_SMALL_ROWS=1000

# orders_with_items PREFIX
orders_with_items() {
	echo "SELECT tumble(o.ts, '1 min') AS during, o.k, count(i.ts) AS n, sum(i.v) AS total
		FROM $1_orders AS o LEFT JOIN $1_items AS i
			ON i.order_id = o.id AND i.ts BETWEEN o.ts - interval '5 s' AND o.ts + interval '10 s'
		GROUP BY during, o.k"
}

# add_orders PREFIX FIRST COUNT: SQL that inserts the rows with those numbers, one each millisecond.
add_orders() {
	local time="$START + (i - floor(random() * 5000)) * interval '1 ms'"
	echo "INSERT INTO $1_orders SELECT i / 4, $time, floor(random() * $KEYS)
			FROM generate_series($2, $2 + $3 - 1) AS i WHERE i % 4 = 0;
		INSERT INTO $1_items SELECT i / 4 - floor(random() * 500), $time, floor(random() * 1000)
			FROM generate_series($2, $2 + $3 - 1) AS i WHERE i % 4 > 0;"
}

# fresh_orders PREFIX INDEXED ROWS: tables with that many rows, and the stream PREFIX_1, which has read them.
fresh_orders() {
	sql >/dev/null <<SQL
SELECT windowing.drop_stream('$1_1', if_exists => true);
DROP TABLE IF EXISTS $1_orders, $1_items;
CREATE TABLE $1_orders (id bigint, ts timestamptz, k int);
CREATE TABLE $1_items (order_id bigint, ts timestamptz, v int);
$(add_orders "$1" 0 "$3")
CREATE INDEX ON $1_items ($2);
SELECT windowing.create_stream('$1_1', \$\$$(orders_with_items "$1")\$\$, every => NULL, idle_timeout => NULL);
SELECT windowing.advance('$1_1');
SQL
}

# joining_passes PREFIX FIRST COUNT ROWS: the time of the passes that read COUNT rows, ROWS at a time.
joining_passes() {
	local first
	for ((first = $2; first < $2 + $3; first += $4)); do
		add_orders "$1" "$first" "$4"
		printf '%s\n' '\timing on' "SELECT windowing.advance('$1_1');" '\timing off'
	done | timed
}

join_differences() {
	close_windows "$1_1"
	differences "TABLE $1_1" "$(orders_with_items "$1")"
}

# compare_join INDEXED
compare_join() {
	case $2 in
		setup) ;;
		both)
			fresh_orders ours "$1" 0
			printf '%s ' "$(joining_passes ours 0 "$ROWS" $JOIN_PASS_ROWS)"
			timed_query "$(orders_with_items ours)" 'VACUUM (ANALYZE) ours_orders, ours_items;'
			;;
		check) join_differences ours ;;
	esac
}

measure join_passes title='All passes of a join on time' against='the same join as one query' \
	target='<= 1.5' paired=yes runs=3 run='compare_join order_id,ts'
measure join_passes_by_time title='The same, with an index on the time alone' against='the same join as one query' \
	target='<= 1.5' paired=yes runs=3 run='compare_join ts'

compare_join_histories() {
	local next
	case $1 in
		setup)
			fresh_orders ours order_id,ts "$ROWS"
			fresh_orders theirs order_id,ts $((ROWS / 10))
			sql --command "VACUUM (ANALYZE)"
			;;
		ours | theirs)
			next=$(sql --command "SELECT (max(id) + 1) * 4 FROM $1_orders")
			joining_passes "$1" "$next" $((SMALL_PASSES * JOIN_SMALL_ROWS)) $JOIN_SMALL_ROWS |
				LC_ALL=C awk "{ print \$1 / $SMALL_PASSES }"
			;;
		check) echo $(($(join_differences ours) + $(join_differences theirs))) ;;
	esac
}

measure join_history title='A pass of a join on time over 1,000 rows' against='a tenth of the history' \
	target='<= 1.5' rows=$JOIN_SMALL_ROWS run=compare_join_histories
