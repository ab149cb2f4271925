/*
 * sqltext.c
 *		Pieces of the SQL that recordings and roll-ups are made of.
 *
 * Our SQL is parsed with only pg_catalog on the search path, so every other name in it is
 * qualified, and a column is compared by its type's own equality, wherever that is defined.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "rollup/sqltext.h"

/* Settings under which a tree, its text and the tree parsed from that text all mean the same. */
int
rollup_enter_plain_settings(void)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"DateStyle", "ISO"},
											  {"IntervalStyle", "postgres"},
											  {"extra_float_digits", "3"}};
	int saved = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		sql_set(settings[i][0], settings[i][1]);
	return saved;
}

void
rollup_leave_plain_settings(int saved)
{
	AtEOXact_GUC(true, saved);
}

/* Runs a command of ours, as the caller. */
void
sql_execute(const char *sql)
{
	int saved = rollup_enter_plain_settings();

	sql_run("%s", sql);
	rollup_leave_plain_settings(saved);
}

static char *
join_with(const char *separator, List *items)
{
	StringInfoData text;
	ListCell *lc;

	initStringInfo(&text);
	foreach(lc, items)
		appendStringInfo(&text, "%s%s", foreach_current_index(lc) > 0 ? separator : "",
						 (char *) lfirst(lc));
	return text.data;
}

char *
sql_join(List *items)
{
	return join_with(", ", items);
}

char *
sql_and(List *conditions)
{
	return conditions == NIL ? "true" : join_with(" AND ", conditions);
}

char *
sql_group_by(List *items)
{
	return items == NIL ? "" : psprintf(" GROUP BY %s", sql_join(items));
}

/* Puts each item in the format's one %s. */
List *
sql_each(const char *format, List *items)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, items)
		result = lappend(result, psprintf(format, (char *) lfirst(lc)));
	return result;
}

/* Puts each pair of items in the format's two. */
List *
sql_pairs(const char *format, List *left, List *right)
{
	List *result = NIL;
	ListCell *a;
	ListCell *b;

	forboth(a, left, b, right)
		result = lappend(result, psprintf(format, (char *) lfirst(a), (char *) lfirst(b)));
	return result;
}

List *
sql_quoted(List *names)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, names)
		result = lappend(result, pstrdup(quote_identifier(lfirst(lc))));
	return result;
}

/* prefix_1, prefix_2 and so on: names of our own, which no user's name can get in the way of. */
List *
sql_numbered(const char *prefix, int count)
{
	List *result = NIL;

	for (int i = 1; i <= count; i++)
		result = lappend(result, psprintf("%s_%d", prefix, i));
	return result;
}

/* The columns' names, under an alias unless that is NULL. */
List *
sql_columns(const char *alias, List *columns)
{
	List *names = NIL;
	ListCell *lc;

	foreach(lc, columns)
		names = lappend(names, pstrdup(((Column *) lfirst(lc))->quoted));
	return alias == NULL ? names : sql_each(psprintf("%s.%%s", alias), names);
}

/* An operand as an operator's type. A domain over an enum cannot be cast to anyenum at once. */
static char *
as_operand(char *value, Oid type)
{
	Oid base = getBaseType(type);

	return base != type && type_is_enum(base) ? psprintf("(%s)::%s", value, sql_type(base)) : value;
}

/* An operator between values of two types, whatever the search path is. */
char *
sql_operator(char *left, Oid left_type, Oid operator_id, char *right, Oid right_type)
{
	StringInfoData clause;

	initStringInfo(&clause);
	generate_operator_clause(&clause, as_operand(left, left_type), left_type, operator_id,
							 as_operand(right, right_type), right_type);
	return clause.data;
}

/* left = right, for values of the columns' types. */
List *
sql_equal(List *columns, List *left, List *right)
{
	List *result = NIL;
	ListCell *column;
	ListCell *a;
	ListCell *b;

	forthree(column, columns, a, left, b, right)
	{
		Oid type = ((Column *) lfirst(column))->type;
		Oid equality = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;

		if (!OidIsValid(equality))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("could not identify an equality operator for type %s",
						   format_type_be(type)));
		result = lappend(result, sql_operator(lfirst(a), type, equality, lfirst(b), type));
	}
	return result;
}

/* The same with NULL equal to NULL. Unlike IS NOT DISTINCT FROM, this can use an index. */
List *
sql_not_distinct(List *columns, List *left, List *right)
{
	return sql_pairs(
		"(%s OR %s)", sql_equal(columns, left, right),
		sql_pairs("%s IS NOT DISTINCT FROM NULL AND %s IS NOT DISTINCT FROM NULL", left, right));
}

/* Each item as the type of the column at its place. */
List *
sql_cast(List *items, TupleDesc columns)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, items)
		result = lappend(
			result,
			psprintf("(%s)::%s", (char *) lfirst(lc),
					 sql_type(TupleDescAttr(columns, foreach_current_index(lc))->atttypid)));
	return result;
}

/* That a value equals an element of an array's literal. The type must be no domain. */
char *
sql_is_among(char *value, Oid type, const char *literal)
{
	HeapTuple tuple = SearchSysCache1(
		OPEROID, ObjectIdGetDatum(lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr));
	Form_pg_operator equality;
	char *condition;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "type %u has no equality operator", type);
	equality = (Form_pg_operator) GETSTRUCT(tuple);
	condition = psprintf("%s OPERATOR(%s.%s) ANY (%s::%s)", value,
						 quote_identifier(get_namespace_name(equality->oprnamespace)),
						 NameStr(equality->oprname), literal, sql_type(get_array_type(type)));
	ReleaseSysCache(tuple);
	return condition;
}

/* IS NOT NULL would look into the fields of a composite value. */
List *
sql_not_null(List *items)
{
	return sql_each("%s IS DISTINCT FROM NULL", items);
}

/* A jsonb object of the columns' names and these values. */
char *
sql_object(List *columns, List *values)
{
	StringInfoData sql;
	ListCell *column;
	ListCell *value;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "(jsonb_build_object(");
	forboth(column, columns, value, values)
	{
		int place = foreach_current_index(column);

		/* One call takes only so many arguments. */
		if (place > 0)
			appendStringInfoString(
				&sql, place % (FUNC_MAX_ARGS / 2) == 0 ? ") || jsonb_build_object(" : ", ");
		appendStringInfo(&sql, "%s, %s", quote_literal_cstr(((Column *) lfirst(column))->name),
						 (char *) lfirst(value));
	}
	appendStringInfoString(&sql, "))");
	return sql.data;
}

char *
sql_type(Oid type)
{
	return sql_type_name(type, -1, InvalidOid);
}

/* The name as the caller would write it. */
char *
sql_relation_label(Oid relation)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relation)));
}

/*
 * The range that the reader asks for. In a view it is NULL, and the planner folds away all that
 * depends on it; a range function runs the same view with a value put here (see run.c).
 */
char *
sql_asked(const SpanTable *spans)
{
	return psprintf("windowing.asked(NULL::%s)", sql_type(spans->during->type));
}

/* The same with a margin, and from the recording's clock on if that is earlier. */
char *
sql_asked_around(const SpanTable *spans, Margin margin)
{
	return psprintf("windowing.asked(NULL::%s, '" INT64_FORMAT "', '" INT64_FORMAT "')",
					sql_type(spans->during->type), margin.back, margin.ahead);
}

char *
sql_overlaps_asked(const SpanTable *spans, const char *range)
{
	return psprintf("(%s IS NULL OR %s && %s)", sql_asked(spans), range, sql_asked(spans));
}

char *
sql_clip_to_asked(const SpanTable *spans, const char *range)
{
	return psprintf("coalesce(%s * %s, %s)", range, sql_asked(spans), range);
}

/* A range of the spans' type. */
char *
sql_span(const SpanTable *spans, Span span)
{
	Oid type = spans->during->type;

	return sql_literal(type, span_to_range(time_type_of(get_range_subtype(type)), span));
}

static char *
range_bound(const SpanTable *spans, const char *function, const char *range, int64 if_none)
{
	return psprintf("coalesce(%s(%s), %s)", function, range,
					sql_literal(get_range_subtype(spans->during->type), Int64GetDatum(if_none)));
}

/* Where a range ends, in a form by which a btree finds the open windows and the recent ones. */
char *
sql_range_end(const SpanTable *spans, const char *range)
{
	return range_bound(spans, "upper", range, TIME_MAX);
}

/* That a range overlaps or touches the asked one, for an index on sql_range_end(). */
List *
sql_overlaps_by_end(const SpanTable *spans, const char *range, const char *asked)
{
	return list_make2(psprintf("%s >= %s", sql_range_end(spans, range),
							   range_bound(spans, "lower", asked, TIME_MIN)),
					  psprintf("(lower(%s) > upper(%s)) IS NOT TRUE", range, asked));
}

/* The elements of a text[] argument, which may be NULL. */
List *
sql_array_strings(ArrayType *array, const char *argument)
{
	List *strings = NIL;
	ArrayIterator iterator;
	Datum value;
	bool isnull;

	if (array == NULL)
		return NIL;
	iterator = array_create_iterator(array, 0, NULL);
	while (array_iterate(iterator, &value, &isnull))
	{
		if (isnull)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("%s must not contain nulls", argument), errhint("For none, give '{}'."));
		strings = lappend(strings, TextDatumGetCString(value));
	}
	return strings;
}

Datum
sql_text_array(List *strings)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *lc;

	foreach(lc, strings)
		accumArrayResult(array, CStringGetTextDatum(lfirst(lc)), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

void
sql_require_argument(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", name),
				errhint("Give a value for this argument."));
}
