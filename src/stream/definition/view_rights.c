/*
 * view_rights.c
 *		Checks the rights to a stream's views, which the server cannot, as no pass's plan has them.
 *
 * A stream asks more than a query does. It captures every row of its source, whatever a view lets through,
 * and lists some of them as they are. So a view does not lend the stream's owner its right to that table.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/definition/definition.h"

static bool
may_select(Oid relation, Oid role, const Bitmapset *columns)
{
	if (pg_class_aclcheck(relation, role, ACL_SELECT) == ACLCHECK_OK)
		return true;
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		AttrNumber column = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);

		if ((column == InvalidAttrNumber
				 ? pg_attribute_aclcheck_all(relation, role, ACL_SELECT, ACLMASK_ALL)
				 : pg_attribute_aclcheck(relation, column, role, ACL_SELECT)) != ACLCHECK_OK)
			return false;
	}
	return pg_attribute_aclcheck_all(relation, role, ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK;
}

static void
require_select(Oid relation, Oid reader, const Bitmapset *columns)
{
	if (!may_select(relation, OidIsValid(reader) ? reader : GetUserId(), columns))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relation)),
					   get_rel_name(relation));
}

static void
require_all_rows(Oid table, const InlinedView *view, const char *why)
{
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to read all of \"%s\", which is behind view \"%s\"",
				   get_rel_name(table), get_rel_name(view->relid)),
			errdetail("%s", why),
			errhint("Let a role that may read it own the stream, and grant SELECT on the result."));
}

static void
check_view(const Definition *definition, const InlinedView *view)
{
	List *tables = tables_named_in_query(view->entry->subquery);
	bool has_source = false;
	ListCell *lc;

	require_select(view->relid, view->reader, view->columns);
	foreach(lc, definition->sources)
	{
		Oid source = ((Definition *) lfirst(lc))->source.relid;

		if (!list_member_oid(tables, source))
			continue;
		has_source = true;
		require_all_rows(source, view, "A stream captures rows before a view filters them.");
	}
	foreach(lc, has_source && view->entry->security_barrier ? tables : NIL)
		require_all_rows(lfirst_oid(lc), view,
						 "A stream cannot keep up a security barrier around its source.");
}

/* The stream would count rows that a query of the view would not get. */
static void
check_reader_of_source(const SourceRef *source)
{
	Oid reader = compat_checked_user(source->query, source->entry);

	if (!OidIsValid(reader))
		return;
	require_select(source->relid, reader, source_columns_read(source));
	if (check_enable_rls(source->relid, reader, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security on \"%s\" applies to the owner of the view that reads it",
					   get_rel_name(source->relid)),
				errdetail("A stream reads every row that is inserted."),
				errhint("Let a role that bypasses the table's row security own the view."));
}

/* Call this as the stream's owner. */
void
view_rights_check(const Definition *definition)
{
	ListCell *lc;

	foreach(lc, definition->views)
		check_view(definition, lfirst(lc));
	foreach(lc, definition->views != NIL ? definition->sources : NIL)
		check_reader_of_source(&((Definition *) lfirst(lc))->source);
}
