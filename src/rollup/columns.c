/*
 * columns.c
 *		Lists of columns, and the arguments that name them.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "rollup/level.h"
#include "rollup/sqltext.h"

List *
columns_of(TupleDesc tuple)
{
	List *columns = NIL;

	for (int i = 0; i < tuple->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(tuple, i);
		Column *column;

		if (attribute->attisdropped)
			continue;
		column = palloc(sizeof(Column));
		column->name = pstrdup(NameStr(attribute->attname));
		column->quoted = quote_identifier(column->name);
		column->number = (AttrNumber) (list_length(columns) + 1);
		column->type = attribute->atttypid;
		columns = lappend(columns, column);
	}
	return columns;
}

/* The relation stays locked, so that its names hold for the SQL that is made from them. */
List *
columns_of_relation(Oid relation)
{
	Relation opened = try_relation_open(relation, AccessShareLock);
	List *columns;

	if (opened == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	columns = columns_of(RelationGetDescr(opened));
	relation_close(opened, NoLock);
	return columns;
}

List *
columns_names(List *columns)
{
	List *names = NIL;
	ListCell *lc;

	foreach(lc, columns)
		names = lappend(names, pstrdup(((Column *) lfirst(lc))->name));
	return names;
}

Column *
column_find(List *columns, const char *name)
{
	ListCell *lc;

	foreach(lc, columns)
	{
		Column *column = lfirst(lc);

		if (strcmp(column->name, name) == 0)
			return column;
	}
	return NULL;
}

/*
 * The column that an argument names. An array literal has already taken the quotes off a name, so
 * the exact spelling is tried before SQL's rules are.
 */
Column *
column_named(List *columns, const char *name)
{
	Column *column = column_find(columns, name);
	List *parts;

	if (column == NULL && SplitIdentifierString(pstrdup(name), '.', &parts) &&
		list_length(parts) == 1)
		column = column_find(columns, linitial(parts));
	return column;
}

/* The same, and an error if there is none. */
Column *
column_pick(List *columns, const char *name, const char *argument, const char *among)
{
	Column *column = column_named(columns, name);

	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" in %s is not among %s", name, argument, among),
				columns == NIL ? errhint("There are none to choose from.")
							   : errhint("Choose from: %s.", sql_join(sql_columns(NULL, columns))));
	return column;
}

/* The same for an array of names, which may be NULL. */
List *
columns_pick(List *columns, ArrayType *names, const char *argument, const char *among)
{
	List *picked = NIL;
	ListCell *lc;

	foreach(lc, sql_array_strings(names, argument))
	{
		Column *column = column_pick(columns, lfirst(lc), argument, among);

		if (list_member_ptr(picked, column))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in %s", column->name, argument),
					errhint("Name each column once."));
		picked = lappend(picked, column);
	}
	return picked;
}

/* Timelines are grouped, indexed and put in order by every column but their tags. */
void
column_check_sortable(const char *name, Oid type, const char *argument)
{
	if (get_typtype(type) == TYPTYPE_PSEUDO ||
		!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" in %s cannot be of type %s", name, argument,
					   format_type_be(type)),
				errhint("Cast it to a type that can be stored and sorted, such as text or jsonb."));
}

/* Refuses names that cannot stand side by side in the view of a recording or a roll-up. */
void
columns_check_names(List *names)
{
	List *seen =
		list_make3(makeString("during"), makeString("window_start"), makeString("window_end"));
	ListCell *lc;

	foreach(lc, names)
	{
		String *name = makeString(lfirst(lc));

		if (list_member(seen, name))
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("the view would have two columns named \"%s\"", strVal(name)),
				errdetail(
					"It has the key, partition, segment and tag columns, then during, window_start and window_end."),
				errhint("Leave one out, or give it another name with AS."));
		seen = lappend(seen, name);
	}
}
