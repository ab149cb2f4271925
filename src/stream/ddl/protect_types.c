/*
 * protect_types.c
 *		Refuses the changes of type that a stream cannot follow.
 *
 * It follows a column that is widened (widen.c), if its query then still means the same.
 *
 * It cannot follow a field of a row type. Its state may hold whole rows of a lookup, or other values
 * of a composite type, and its query may have constants of one. They could not be read after such a
 * change. The server refuses it for the values in a table's column, but does not know of ours.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "query/not_a_time.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/ddl.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/retype.h"
#include "support/guard.h"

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

typedef struct TypeSearch
{
	Oid row_type;
	bool is_read; /* from a table, as opposed to being made by the query */
} TypeSearch;

static bool
makes_type(Node *node, TypeSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, makes_type, search, QTW_IGNORE_JOINALIASES);
	if (may_make_row(node) && contains_type(exprType(node), search->row_type))
	{
		search->is_read = true;
		if (!IsA(node, Var))
			return true;
	}
	return expression_tree_walker(node, makes_type, search);
}

/* A row that is only read, as in to_jsonb(lookup), leaves nothing of its type in the state. */
static bool
holds_type(const Stream *stream, Query *query, Oid row_type)
{
	TypeSearch search = {row_type};
	ListCell *lc;

	if (makes_type((Node *) query, &search))
		return true;
	foreach(lc, search.is_read ? definition_load(stream)->spec->inputs : NIL)
	{
		Oid type = exprType(lfirst(lc));

		if (type == RECORDOID || type == RECORDARRAYOID || contains_type(type, row_type))
			return true;
	}
	return false;
}

/* It takes no lock: most streams have nothing to do with the command, and another may be altering them. */
static Query *
stored_query(const Stream *stream)
{
	HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(stream->parts[PART_QUERY_VIEW]),
									 CStringGetDatum(ViewSelectRuleName));
	bool isnull;
	char *actions;

	if (!HeapTupleIsValid(rule))
		return NULL;
	actions =
		TextDatumGetCString(SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull));
	ReleaseSysCache(rule);
	return linitial_node(Query, (List *) stringToNode(actions));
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

			if (OidIsValid(row_type) && holds_type(stream, query, row_type))
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change the type of a column of \"%s\" because stream %s uses "
						   "its row type",
						   get_rel_name(lfirst_oid(item)), stream_name(stream)),
					errdetail("The values of that type that it holds could no longer be read."),
					stream_hint_at_adoption(stream));
		}
	}
}

static ValueType
named_type(const TypeName *name)
{
	ValueType type;

	typenameTypeIdAndMod(NULL, name, &type.oid, &type.typmod);
	return type;
}

/* Is a USING clause just the column, perhaps with casts that widen it? Sets the type that it has. */
static bool
only_widens(const Node *using, const char *column, ValueType *type)
{
	const List *name = IsA(using, ColumnRef) ? ((const ColumnRef *) using)->fields : NIL;
	ValueType before;

	check_stack_depth();
	if (!IsA(using, TypeCast))
		return name != NIL && IsA(llast(name), String) && strcmp(strVal(llast(name)), column) == 0;
	if (!only_widens(((const TypeCast *) using)->arg, column, type))
		return false;
	before = *type;
	*type = named_type(((const TypeCast *) using)->typeName);
	return cast_widens(before, *type);
}

/* Before ALTER COLUMN ... TYPE, of a column that a stream reads. */
void
protect_column_type(const Stream *stream, Oid table, const AlterTableCmd *command)
{
	ColumnDef *change = castNode(ColumnDef, command->def);
	AttrNumber column = get_attnum(table, command->name);
	ValueType wanted = named_type(change->typeName);
	const char *reason = NULL;
	ValueType type;
	Oid collation;

	/* Only a child has the column, and the server will say so. */
	if (column <= 0)
		return;

	get_atttypetypmodcoll(table, column, &type.oid, &type.typmod, &collation);
	if (!cast_widens(type, wanted))
		reason = psprintf("A stream follows only a widening, and %s to %s is not one.",
						  format_type_with_typemod(type.oid, type.typmod),
						  format_type_with_typemod(wanted.oid, wanted.typmod));
	else if (change->raw_default != NULL &&
			 !(only_widens(change->raw_default, command->name, &type) && cast_widens(type, wanted)))
		reason = "USING may change the values. Widen the column without it, and then UPDATE them.";
	else if (GetColumnDefCollation(NULL, change, wanted.oid) != collation)
		reason = psprintf("The collation would change. Keep it with COLLATE %s.",
						  generate_collation_name(collation));

	if (reason != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change the type of column \"%s\" of \"%s\" because stream %s reads it",
				   command->name, get_rel_name(table), stream_name(stream)),
			errdetail_internal("%s", reason), stream_hint_at_adoption(stream));
}

static void
refuse_widening(const Stream *stream, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the query of stream %s cannot follow the new type", stream_name(stream)),
			errdetail_internal("%s", detail), stream_hint_at_adoption(stream));
}

typedef struct Parsing
{
	const char *text;
	Query *query;
} Parsing;

static void
parse_text(void *argument)
{
	Parsing *parsing = argument;

	parsing->query = retype_parse(parsing->text);
	(void) not_a_time_refuse((Node *) parsing->query, NULL);
}

/* Some functions, such as tumble(), take no numeric. */
static Query *
parse_widened(const Stream *stream, const char *text)
{
	Parsing parsing = {text};
	ErrorData *error = guard_catch(parse_text, &parsing);

	if (error == NULL)
		return parsing.query;
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		refuse_widening(stream, psprintf("It would fail: %s.", error->message));
	ReThrowError(error);
}

static bool
count_integer_divisions(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, count_integer_divisions, count,
								 QTW_IGNORE_JOINALIASES);
	if (IsA(node, OpExpr) && strcmp(get_opname(((OpExpr *) node)->opno), "/") == 0 &&
		cast_widens(cast_type_of(node), (ValueType){INT8OID, -1}))
		(*count)++;
	return expression_tree_walker(node, count_integer_divisions, count);
}

/* "per_row" leaves out what is computed for each window. */
static int
integer_divisions(const Definition *definition, bool per_row)
{
	Query query = *definition->query;
	int count = 0;

	if (per_row)
	{
		query.targetList = definition->spec->inputs;
		query.havingQual = NULL;
	}
	count_integer_divisions((Node *) &query, &count);
	return count;
}

/*
 * Parses a stream's query after a widening, as its owner. The rows that it has counted must still
 * stand for the same.
 */
Query *
protect_widened_query(const Stream *stream, const Definition *old, const char *text)
{
	Query *query = parse_widened(stream, text);
	Definition *new = definition_read_as(stream, query);
	ListCell *lc;

	check_stream_query(new);
	if (list_length(new->sources) != stream->nsources)
		refuse_widening(stream, "It would no longer join the same tables on time.");
	foreach(lc, new->spec->inputs)
	{
		if (cast_hides_fields(lfirst(lc)))
			refuse_widening(stream, "It aggregates whole rows, whose fields it cannot convert.");
	}
	if (integer_divisions(old, true) != integer_divisions(new, true))
		refuse_widening(stream, "A division of integers would no longer drop the remainder.");
	for (int i = 0; i < old->columns->natts; i++)
	{
		ValueType before = cast_type_of(list_nth(old->expressions, i));
		ValueType after = cast_type_of(list_nth(new->expressions, i));

		if (!cast_can_follow(before, after))
			refuse_widening(stream, psprintf("Its column %s would change from %s to %s.",
											 sql_column_name(old->columns, i),
											 format_type_with_typemod(before.oid, before.typmod),
											 format_type_with_typemod(after.oid, after.typmod)));
	}

	/* As in sum(v) / count(*), since a sum of bigints is a numeric. */
	if (integer_divisions(old, false) != integer_divisions(new, false))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("a division in the query of stream %s no longer drops the remainder",
					   stream_name(stream)),
				errhint("Sealed rows keep their values until you use windowing.repair()."));
	return query;
}
