/*
 * adopt.c
 *		What a recording asks of spans that it adopts, beyond what any stream asks of a result.
 *
 * The first pass goes on from each key's span at "since", as a reset does: see recompute/rewind.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "record/adopt.h"
#include "rollup/sqltext.h"
#include "support/sql.h"

static void
refuse(Oid table, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a recording cannot adopt %s", sql_relation_name(table)),
			errdetail("%s", detail), errhint("%s", hint));
}

static bool
has_own_column(Oid table, const SpansQuery *query, const char *name)
{
	return get_attnum(table, spans_query_free_name(query, NIL, name)) != InvalidAttrNumber;
}

/* The spans of a watched recording have other columns than those of a plain one, and the query must agree. */
void
adopt_fit_query(Oid table, SpansQuery *query)
{
	bool was_watched = has_own_column(table, query, "settles_at");

	if (!has_own_column(table, query, "is_active"))
		refuse(table, "It has no column is_active, so it is not the spans of a recording.",
			   "Drop it first, or choose another name.");
	if (query->is_watched && !was_watched)
		refuse(
			table, "It was recorded with no condition but active_when, and with no durations.",
			"Adopt it with only active_when, and add the rest with windowing.alter_recording().");
	if (was_watched && !query->is_watched)
		spans_query_watch(query, NIL);
}

/* A key is in one span at a time. That fails if the new recording has fewer columns in its key. */
void
adopt_check_spans(const SpanTable *spans)
{
	List *key = sql_columns(NULL, list_concat_copy(spans->key, spans->partition));
	Identity caller = sql_become(GetUserId());

	if (sql_run(
			"SELECT FROM (SELECT %1$s && lag(%1$s) OVER (%2$s%3$s ORDER BY %1$s) FROM ONLY %4$s) "
			"pairs (overlap) WHERE overlap LIMIT 1",
			spans->during->quoted, key != NIL ? "PARTITION BY " : "", sql_join(key),
			spans->name) > 0)
		refuse(spans->table, "Two spans of one key overlap.",
			   "Use the key and partition_by that it was recorded with.");
	sql_return_to(caller);
}
