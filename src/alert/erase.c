/*
 * erase.c
 *		Erases a key from a level's alerts, for forget().
 *
 * A level that shows all of the key's columns loses the rows with those values. One whose key is only made from
 * some of them, as by upper(name), may share a value among several keys, and the key's spans are gone by now.
 * So it loses the rows of each value that no span names any more. Any other level sees only a correction.
 */
#include "postgres.h"

#include "alert/cohorts.h"
#include "alert/erase.h"
#include "alert/rights.h"
#include "alert/tables.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"

/* Some of a level's key and partition columns. */
typedef struct ErasedColumns
{
	List *columns; /* as the view and the alerts have them */
	List *said;	   /* their names in the said table */
	List *values;  /* and in the rows to erase */
} ErasedColumns;

static void
add_column(ErasedColumns *erased, const Level *level, int place, const char *value)
{
	erased->columns = lappend(erased->columns, list_nth(level_timeline_key(level), place));
	erased->said = lappend(erased->said, pstrdup(sql_column_name(tables_timeline(level), place)));
	erased->values = lappend(erased->values, pstrdup(value));
}

/* Those that are columns of the key, as they are. */
static ErasedColumns
find_shown(const Level *level, TupleDesc key)
{
	List *columns = list_concat_copy(level->spans_key, level->spans->partition);
	ErasedColumns shown = {0};

	for (int i = level->key_text != NIL ? list_length(level->spans_key) : 0;
		 i < list_length(columns); i++)
	{
		int place = sql_find_column(key, ((Column *) list_nth(columns, i))->name);

		if (place >= 0)
			add_column(&shown, level, i, sql_column_name(key, place));
	}
	return shown;
}

static bool
is_made_from(const Level *level, TupleDesc key)
{
	ListCell *lc;

	foreach(lc, level->key_inputs)
	{
		if (sql_find_column(key, ((Column *) lfirst(lc))->name) >= 0 &&
			(level->key_formula == NULL ||
			 bms_is_member(foreach_current_index(lc), level->key_formula->inputs_read)))
			return true;
	}
	return false;
}

/* A FROM item and its condition: the rows "old_row" of a table that have the values of a row of "sink". */
static char *
matching_rows(Oid table, const ErasedColumns *erased, List *names)
{
	return psprintf("%s old_row WHERE EXISTS (SELECT FROM sink WHERE %s)", sql_relation_name(table),
					sql_and(sql_not_distinct(erased->columns, sql_each("old_row.%s", names),
											 sql_each("sink.%s", erased->values))));
}

static void
erase_from(Oid table, RowSink *doomed, const ErasedColumns *erased, List *names)
{
	char *rows = matching_rows(table, erased, names);

	sink_run(doomed, psprintf("DELETE FROM %s", rows));
	if (sink_run(doomed, psprintf("SELECT FROM %s LIMIT 1", rows)) > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not erase the key from table %s", sql_relation_name(table)),
				errdetail("A trigger or a policy kept a row."),
				errhint("Let the table's owner delete its rows, and try again."));
}

static void
erase_from_both(const Alerting *alerting, RowSink *doomed, const ErasedColumns *erased,
				const char *path)
{
	erase_from(alerting->said, doomed, erased, erased->said);

	/* For the user's triggers. The statement names nothing without its schema. */
	sql_set("search_path", path);
	erase_from(alerting->alerts, doomed, erased, sql_columns(NULL, erased->columns));
}

/* Among the rows that agree with the key in the columns that they show. */
static void
erase_unnamed(const Alerting *alerting, const Level *level, RowSink *key,
			  const ErasedColumns *shown, const char *path)
{
	TupleDesc columns = tables_timeline_key(level);
	RowSink *unnamed = sink_create(columns, NULL);
	RangeQuery query = {.sink = key, .path = path};
	List *from = list_make1(psprintf("%s spans", level->spans->name));
	List *named = list_concat(rollup_key_values(level, "spans", &from),
							  sql_columns("spans", level->spans->partition));
	ErasedColumns all = {0};

	rights_check_level(level);
	for (int i = 0; i < columns->natts; i++)
		add_column(&all, level, i, sql_column_name(columns, i));
	query.sql = psprintf("SELECT %s FROM %s UNION SELECT %s FROM %s EXCEPT SELECT %s FROM %s",
						 sql_join(all.said), matching_rows(alerting->said, shown, shown->said),
						 sql_join(sql_cast(sql_columns(NULL, all.columns), columns)),
						 matching_rows(alerting->alerts, shown, sql_columns(NULL, shown->columns)),
						 sql_join(sql_cast(named, columns)), sql_join(from));
	sink_end(unnamed);
	unnamed->rows = run_range_rows(&query, unnamed->desc);
	erase_from_both(alerting, unnamed, &all, path);
	sink_end(unnamed);
}

/* "key" is Execution.erased. */
void
erase_from_level(const Alerting *alerting, RowSink *key)
{
	const char *path;
	Identity caller = alerting_become_owner(alerting, &path);
	Level *level = level_read(alerting->view);
	ErasedColumns shown = find_shown(level, key->desc);

	cohorts_discard(alerting);
	level_read_copied_formulas(level);
	if (list_length(shown.columns) == key->desc->natts)
		erase_from_both(alerting, key, &shown, path);
	else if (level->child != NULL && is_made_from(level, key->desc))
		erase_unnamed(alerting, level, key, &shown, path);
	sql_return_to(caller);
}
