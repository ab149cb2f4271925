/*
 * spans_table.c
 *		Gives a watched recording's spans the columns of their verdict, and says which column is which.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "record/spans_table.h"
#include "rollup/sqltext.h"

static List *
same_names(List *columns, List *model)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, model)
		result = lappend(result, column_find(columns, ((Column *) lfirst(lc))->name));
	return result;
}

/* Returns its name, which gives way to the user's columns. */
static const char *
add_column(Oid table, const char *name, const char *type)
{
	while (get_attnum(table, name) != InvalidAttrNumber)
		name = psprintf("%s_", name);
	sql_execute(psprintf("ALTER TABLE %s ADD %s %s", sql_relation_name(table),
						 quote_identifier(name), type));
	return name;
}

/*
 * Once the table is the result of the query. Fills in the level's spans. "before" describes them as they
 * were under an earlier query, if there was one.
 */
void
spans_table_complete(Level *level, Oid table, const SpansQuery *query, const SpanTable *before)
{
	SpanTable *spans = palloc0(sizeof(SpanTable));
	const char *during = before != NULL ? before->during->name : "during";
	const char *active = before != NULL ? before->active->name : NULL;
	const char *last_reading = "";
	const char *settles_at = "";
	List *columns;

	if (before != NULL && before->settles_at != NULL)
	{
		last_reading = before->last_reading->name;
		settles_at = before->settles_at->name;
	}
	else if (query->is_watched)
	{
		Oid time = get_range_subtype(get_atttype(table, get_attnum(table, during)));

		if (active == NULL)
			active = add_column(table, "is_active", "boolean");
		last_reading = add_column(table, "last_reading", "boolean");
		settles_at = add_column(table, "settles_at", sql_type(time));
		sql_execute(psprintf("CREATE INDEX ON %1$s (%2$s) WHERE %2$s IS NOT NULL",
							 sql_relation_name(table), quote_identifier(settles_at)));
	}
	else
		active = query->signals[SIGNAL_READING]->column.name;

	columns = columns_of_relation(table);
	spans->table = table;
	spans->name = sql_relation_name(table);
	spans->key = same_names(columns, query->roles.key);
	spans->partition = same_names(columns, query->roles.partition);
	spans->segments = same_names(columns, query->roles.segments);
	spans->parents = same_names(columns, query->roles.parents);
	spans->tags = same_names(columns, query->roles.tags);
	if (query->roles.weight != NULL)
		spans->weight = column_find(columns, query->roles.weight->name);
	spans->active = column_find(columns, active);
	spans->during = column_find(columns, during);
	spans->last_reading = column_find(columns, last_reading);
	spans->settles_at = column_find(columns, settles_at);

	level->spans = spans;
	level->spans_key = spans->key;
	level->segments_text = columns_names(spans->segments);
}
