/*
 * partner_set.c
 *		Turns changed rows of a joined table into a condition on the source that an index can serve.
 *
 * It has the times that those rows reach, and a list of values for each column by which the two tables are
 * joined. That lets through more than the join would. But it compares only columns with constants, so it
 * cannot fail on any row.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/correct/partner_set.h"
#include "stream/step/source_scan.h"
#include "support/nodes.h"

#define MAX_SPANS 64

/* The values that the rows have in one column. */
typedef struct ListedColumn
{
	const Var *source; /* the column that it is joined to; NULL for the time */
	const Var *joined;
	int place; /* among the captured ones */
	ArrayBuildState *values;
} ListedColumn;

typedef struct SpanListing
{
	const Definition *branch;
	StringInfoData sql;
} SpanListing;

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* Does the server's "=", between either column and a list of values, mean what the join's operator does? */
static bool
can_be_listed(const JoinKey *key)
{
	Oid source = getBaseType(key->source->vartype);
	Oid joined = getBaseType(key->joined->vartype);

	return key->equality->opno < FirstGenbkiObjectId &&
		   strcmp(get_opname(key->equality->opno), "=") == 0 &&
		   OidIsValid(get_array_type(joined)) &&
		   key->equality->inputcollid == key->source->varcollid &&
		   key->equality->inputcollid == key->joined->varcollid &&
		   (source == joined || (is_integer(source) && is_integer(joined)) ||
			(is_string(source) && is_string(joined)));
}

static ListedColumn *
list_column(const PartnerSet *set, const Var *source, const Var *joined)
{
	ListedColumn *column = palloc(sizeof(ListedColumn));

	*column = (ListedColumn){
		source, joined,
		castNode(Var, row_needs_over_captured(joined, set->joined->captured_vars))->varattno - 1,
		initArrayResult(getBaseType(joined->vartype), set->memory, false)};
	return column;
}

/* It lives in the current memory context. */
PartnerSet *
partner_set_create(const Step *step, const TimeJoin *join)
{
	PartnerSet *set = palloc(sizeof(PartnerSet));
	ListCell *lc;

	*set = (PartnerSet){join, sources_nth(step->definition, join->source), CurrentMemoryContext,
						dirty_create(step->engine->keys, MAX_SPANS)};
	set->keys = list_make1(list_column(set, NULL, join->time));
	foreach(lc, join->keys)
	{
		const JoinKey *key = lfirst(lc);

		if (can_be_listed(key))
			set->keys = lappend(set->keys, list_column(set, key->source, key->joined));
	}
	return set;
}

/* A row with a NULL in one of the join's columns matches nothing. */
bool
partner_set_could_match(const PartnerSet *set, Key row)
{
	ListCell *lc;

	foreach(lc, set->keys)
	{
		if (row.isnull[((ListedColumn *) lfirst(lc))->place])
			return false;
	}
	return true;
}

/* For a row that could match. "sources" has the times of all the source rows that it could. */
void
partner_set_add(PartnerSet *set, Key row, Span sources)
{
	ListCell *lc;

	dirty_add(set->sources, EVERY_KEY, sources);
	foreach(lc, ++set->rows <= PARTNER_SET_ROWS ? set->keys : NIL)
	{
		ListedColumn *column = lfirst(lc);

		accumArrayResult(column->values, row.values[column->place], false,
						 column->values->element_type, set->memory);
	}
}

/* Is there more to tell the source rows by than their times? */
bool
partner_set_has_keys(const PartnerSet *set)
{
	return list_length(set->keys) > 1 && set->rows <= PARTNER_SET_ROWS;
}

static void
append_list(StringInfo sql, Oid table, const Var *column, ArrayBuildState *values)
{
	Datum array =
		makeMdArrayResult(values, 1, &values->nelems, (int[]){1}, CurrentMemoryContext, false);

	appendStringInfo(sql, " AND %s::%s OPERATOR(pg_catalog.=) ANY (%s)",
					 quote_identifier(get_attname(table, column->varattno, false)),
					 sql_type_name(getBaseType(column->vartype), -1, InvalidOid),
					 sql_literal(get_array_type(values->element_type), array));
}

static void
append_span(Key key, Span span, void *context)
{
	SpanListing *listing = context;
	const char *time = source_scan_time(listing->branch);

	appendStringInfo(
		&listing->sql, " OR %s",
		time != NULL ? source_scan_between(listing->branch->shape->time_type, time, span) : "true");
}

/* SQL that is true for the source rows that could be matched, and perhaps for others. */
char *
partner_set_source_condition(const PartnerSet *set)
{
	SpanListing listing = {set->joined->joined_to};
	ListCell *lc;

	initStringInfo(&listing.sql);
	appendStringInfoString(&listing.sql, "(false");
	dirty_visit(set->sources, append_span, &listing);
	appendStringInfoChar(&listing.sql, ')');
	for_each_from(lc, partner_set_has_keys(set) ? set->keys : NIL, 1)
	{
		const ListedColumn *column = lfirst(lc);

		append_list(&listing.sql, listing.branch->source.relid, column->source, column->values);
	}
	return listing.sql.data;
}

/* SQL that is true for the set's own rows in the joined table, and perhaps for others. */
char *
partner_set_own_condition(const PartnerSet *set)
{
	StringInfoData sql;
	ListCell *lc;

	Assert(set->rows > 0 && set->rows <= PARTNER_SET_ROWS);
	initStringInfo(&sql);
	appendStringInfoString(&sql, "true");
	foreach(lc, set->keys)
	{
		const ListedColumn *column = lfirst(lc);

		append_list(&sql, set->joined->source.relid, column->joined, column->values);
	}
	return sql.data;
}
