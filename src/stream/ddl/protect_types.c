/*
 * protect_types.c
 *		Refuses to change the type of a field in a row type whose values a stream handles.
 *
 * A stream's state may hold whole rows of a lookup, or other values of a composite type, and its
 * query may have constants of one. They could not be read after such a change. The server refuses
 * it for the values in a table's column, but does not know of ours.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/ddl.h"

/* Is it the row type, or does it have that within it? */
static bool
contains_type(Oid type, Oid row_type)
{
	TupleDesc fields;

	check_stack_depth();
	if (!OidIsValid(type) || type == row_type)
		return type == row_type;

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return contains_type(getBaseType(type), row_type);
		case TYPTYPE_RANGE:
			return contains_type(get_range_subtype(type), row_type);
		case TYPTYPE_MULTIRANGE:
			return contains_type(get_multirange_range(type), row_type);
		case TYPTYPE_COMPOSITE:
			fields = lookup_rowtype_tupdesc_copy(type, -1);
			for (int i = 0; i < fields->natts; i++)
			{
				if (contains_type(TupleDescAttr(fields, i)->atttypid, row_type))
					return true;
			}
			return false;
		default:
			return contains_type(get_element_type(type), row_type);
	}
}

/* Any other node has a row type only if one of its arguments has. */
static bool
may_make_row(const Node *node)
{
	return IsA(node, Var) || IsA(node, Const) || IsA(node, RowExpr) || IsA(node, FuncExpr) ||
		   IsA(node, OpExpr) || IsA(node, Aggref) || IsA(node, CoerceViaIO) ||
		   IsA(node, ArrayExpr) || IsA(node, ConvertRowtypeExpr);
}

static bool
uses_type(Node *node, void *row_type)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, uses_type, row_type, QTW_IGNORE_JOINALIASES);
	if (may_make_row(node) && contains_type(exprType(node), *(Oid *) row_type))
		return true;
	return expression_tree_walker(node, uses_type, row_type);
}

/* It keeps no lock, as most streams have nothing to do with the command. */
static Query *
stored_query(const Stream *stream)
{
	Relation view = try_relation_open(stream->parts[PART_QUERY_VIEW], AccessShareLock);
	Query *query;

	if (view == NULL)
		return NULL;
	query = copyObject(get_view_query(view));
	relation_close(view, AccessShareLock);
	return query;
}

/*
 * After a command that has changed the type of a column in these relations. They include the
 * children and the typed tables that it has reached.
 */
void
protect_row_types(const List *relations)
{
	ListCell *lc;

	foreach(lc, catalog_list_all(NULL))
	{
		const Stream *stream = lfirst(lc);
		Query *query = stored_query(stream);
		ListCell *item;

		foreach(item, relations)
		{
			Oid row_type = get_rel_type_id(lfirst_oid(item));

			if (OidIsValid(row_type) && uses_type((Node *) query, &row_type))
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change the type of a column of \"%s\" because stream %s uses "
						   "its row type",
						   get_rel_name(lfirst_oid(item)), stream_name(stream)),
					errhint("Give the stream a query that names the columns it needs, with "
							"windowing.alter_stream(), or drop the stream first."));
		}
	}
}
